"""Sends runs to Dask workers that share the runs folder.

Dask may start a task twice, and cannot stop one that has started. So two file locks do that work:
the run's own keeps it on one worker, and it goes on only while `compare` holds the controller lock.
"""

import asyncio
import fcntl
import logging
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from orchestrator.comparison.execute.job import Images, RunJob, Tell, find_images, perform
from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedTask
from orchestrator.errors import InputError, OrchestrateError, Paused
from orchestrator.support.aio import CutOff, after, background, never, run_until, when
from orchestrator.support.files import try_lock

T = TypeVar("T")

_CONNECT_SECONDS = 15
_LONGEST_PAUSING = 60
_LOCK_CHECK = 1.0  # seconds; the folder is on a network


class DaskExecutor:
    """Carries out runs on the workers of a Dask cluster."""

    def __init__(
        self, client: Any, lost: asyncio.Event, controller_lock: IO[bytes], at_once: int
    ) -> None:
        self._client = client
        self._address = client.scheduler.address
        self._lost = lost
        self._controller_lock = controller_lock
        self.at_once = at_once

    def check_keys(self, plan: ComparisonPlan) -> None:
        """Workers have keys of their own. None is sent through the scheduler."""

    async def watch(self) -> None:
        """Raises Paused when the scheduler is lost."""
        await self._lost.wait()
        raise Paused(
            "outage",
            f"The Dask scheduler at {self._address} was lost, so the comparison is paused. "
            "To go on, start a scheduler and run the same command again with its address.",
        )

    async def find_images(self, planned_task: PlannedTask, folder: ComparisonFolder) -> Images:
        async with background(self.watch()):
            return await self._on_a_worker(_find_images, planned_task, folder)

    async def perform(self, job: RunJob) -> None:
        needs = {} if job.gpu is None else {_resource(job.gpu): 1}
        try:
            await self._on_a_worker(_perform, job, resources=needs)
        except asyncio.CancelledError:
            self._controller_lock.close()
            run = job.folder.run(job.planned_run)
            with suppress(CutOff):
                await run_until(after(_LONGEST_PAUSING), when(lambda: not run.is_locked())())
            raise

    async def _on_a_worker(self, work: Callable[..., T], *arguments: object, **options: Any) -> T:
        try:
            return cast(T, await self._client.submit(work, *arguments, pure=False, **options))
        except OrchestrateError:
            raise
        except Exception as error:
            is_cancelled = isinstance(error, CancelledError)  # Dask's, which is not asyncio's
            if is_cancelled or self._client.status != "running":
                self._lost.set()
                await never()  # this is no failure of one run: `watch` pauses them all
            raise OrchestrateError(f"The cluster could not run it: {error!r}") from None


@asynccontextmanager
async def connected(
    address: str, folder: ComparisonFolder, at_once: int | None, gpus: Sequence[str], tell: Tell
) -> AsyncIterator[DaskExecutor]:
    """Raises InputError."""
    try:
        import distributed
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError(
            "--cluster needs Dask. Install it with `pip install distributed` or, under pipx, "
            "`pipx inject memento-orchestrator distributed`."
        ) from None
    make_client: Any = distributed.Client
    try:
        get_address_host_port(address)  # a client would fail noisily on this
        client = await make_client(
            address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Give the address that it printed, such as tcp://10.0.0.5:8786."
        ) from None
    async with _without_client_logs(), client, _set_when_lost(client) as lost:
        workers = list((await client.scheduler.identity(n_workers=-1))["workers"].values())
        if not workers:
            tell("The cluster has no workers yet. Runs start when they come.")
        capacity = _capacity(workers, gpus)
        with _controller_lock_path(folder).open("ab") as controller_lock:
            await when(lambda: try_lock(controller_lock.fileno(), fcntl.LOCK_EX))()
            yield DaskExecutor(client, lost, controller_lock, at_once or capacity)


@asynccontextmanager
async def _set_when_lost(client: Any) -> AsyncIterator[asyncio.Event]:
    """Dask cancels our work if the scheduler dies, but tells us nothing if it is shut down.

    So we hold an idle connection until it closes. Unlike a request with a time limit, that does
    not take a busy scheduler for a lost one.
    """
    from distributed.comm.core import connect

    lost = asyncio.Event()
    idle = await cast(Any, connect)(client.scheduler.address, **client.connection_args)

    async def wait_until_closed() -> None:
        with suppress(OSError):
            await idle.read()
        lost.set()

    waiting = asyncio.create_task(wait_until_closed())
    try:
        yield lost
    finally:
        waiting.cancel()
        idle.abort()


@asynccontextmanager
async def _without_client_logs() -> AsyncIterator[None]:
    """Dask logs tracebacks about a lost scheduler, which we report in our own words."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed.client", "distributed.batched")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def _capacity(workers: Sequence[dict[str, Any]], gpus: Sequence[str]) -> int:
    """How many runs the workers can take at once."""
    threads: int = sum(worker["nthreads"] for worker in workers)
    offered = {gpu: sum(_resource(gpu) in w["resources"] for w in workers) for gpu in gpus}
    for gpu, count in offered.items():
        if workers and not count:
            raise InputError(
                f"No worker offers GPU {gpu}. Start one with --resources {_resource(gpu)}=1."
            )
    return min(threads, sum(offered.values()) or threads) or len(gpus) or 1


def _resource(gpu: str) -> str:
    return f"GPU{gpu}"


def _controller_lock_path(folder: ComparisonFolder) -> Path:
    return folder.inner / "leash"  # workers of earlier versions look for this name


def _has_controller(folder: ComparisonFolder) -> bool:
    try:
        with _controller_lock_path(folder).open("rb") as controller_lock:
            return not try_lock(controller_lock.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _check_shared(folder: ComparisonFolder) -> None:
    """A worker that cannot see this lock would not see a run's either."""
    if not _has_controller(folder):
        raise InputError(
            f"The worker on {socket.gethostname()} does not see {folder.path}, or not its locks. "
            "Every worker needs the runs folder at that path, on a file system with shared flock."
        )


def _find_images(planned_task: PlannedTask, folder: ComparisonFolder) -> Images:
    _check_shared(folder)
    return find_images(planned_task, folder)


def _perform(job: RunJob) -> None:
    async def controller_gone() -> None:
        while _has_controller(job.folder):
            await asyncio.sleep(_LOCK_CHECK)

    _check_shared(job.folder)
    with suppress(CutOff):
        asyncio.run(run_until(controller_gone, perform(job)))
