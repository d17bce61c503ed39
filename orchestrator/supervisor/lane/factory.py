"""Makes a lane's sandboxes and images, and waits for an engine that is down."""

import asyncio
import errno
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from orchestrator.journal import events as e
from orchestrator.journal import live_output
from orchestrator.journal.redaction import Redactor
from orchestrator.journal.retry import OutageRetry
from orchestrator.sandbox.base import (
    Backend,
    ImageEntrypoint,
    RunIdentity,
    Sandbox,
    SandboxConfig,
    SandboxDiskFull,
    SandboxDown,
    SandboxHooks,
    StartResult,
)
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.network import NetworkLog
from orchestrator.support.aio import in_thread
from orchestrator.task.sections.sandbox.network import Network
from orchestrator.task.sections.sandbox.spec import SandboxSpec

T = TypeVar("T")


class SandboxFactory:
    """The sandbox backend as one lane uses it. Waits and image builds are journalled."""

    def __init__(self, log: LaneLog, backend: Backend) -> None:
        self._log = log
        self._backend = backend

    async def find_image(self, spec: SandboxSpec | None = None) -> str:
        """Find, pull or build it, saying so as it goes. By default it is the task's."""
        tell = self._teller()
        return await self.retry_while_down(lambda: in_thread(self._backend.image, tell, spec))

    def _teller(self) -> Callable[[str], None]:
        """Journals what another thread is busy with."""
        loop = asyncio.get_running_loop()

        def tell(what: str) -> None:
            loop.call_soon_threadsafe(self._log.record, e.Busy(what))

        return tell

    async def scorers_image(self) -> str | None:
        """Its own, if it has one. Pinned, or an edited Dockerfile would change the grader."""
        spec = self._log.task.scorers_own
        setup = self._log.run_state.setup
        if spec is None:
            return None
        if setup and setup.scorer and await self.has_image(setup.scorer):
            return setup.scorer
        return await self.find_image(spec)

    async def has_image(self, image: str) -> bool:
        return await self.retry_while_down(lambda: in_thread(self._backend.has, image))

    async def entrypoint_of(self, image: str) -> ImageEntrypoint:
        return await self.retry_while_down(lambda: in_thread(self._backend.entrypoint_of, image))

    async def copy_image(self, image: str, source: RunIdentity) -> str:
        return await self.retry_while_down(
            lambda: in_thread(self._backend.copy_image, image, source)
        )

    async def delete_image(self, image: str) -> None:
        with suppress(SandboxDown):  # `clean` gets it
            await in_thread(self._backend.forget, image)

    def create(
        self, config: SandboxConfig, on_start: Callable[[StartResult], None] = lambda result: None
    ) -> Sandbox:
        network = NetworkLog(self._log, config)

        def on_output(command: str, latest: bytes) -> None:
            mask = Redactor(self._log.journal.secrets)
            live_output.publish(self._log.folder, config.name, command, latest, mask)

        hooks = SandboxHooks(
            on_start,
            self.retry_while_down,
            network.on_host,
            network.on_relay_failure,
            on_output,
            self._teller(),
        )
        secrets = self._log.journal.secret_values
        exclude = self._log.task.snapshots.exclude
        return self._backend.sandbox(replace(config, secrets=secrets, exclude=exclude), hooks)

    def temporary_config(self, name: str, image: str, network: Network) -> SandboxConfig:
        return SandboxConfig(f"{name}-{self._log.number}", image, None, network)

    @asynccontextmanager
    async def temporary(self, config: SandboxConfig) -> AsyncIterator[Sandbox]:
        """A sandbox for one job. Unless it works in the lane's own, its workspace goes with it."""
        sandbox = self.create(config)
        if config.workspace is None:
            await self.retry_while_down(sandbox.destroy)  # a crash may have left one
        try:
            yield sandbox
        finally:
            with suppress(SandboxDown, OSError):  # the next use, or `clean`, gets it
                await sandbox.remove()

    async def retry_while_down(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try until the engine is back. Before any spending, the first failure is the answer."""
        retry = OutageRetry(self._log.journal, self._log.number)
        while True:
            try:
                return await attempt()
            except SandboxDown as error:
                if not self._log.run_state.has_spent:
                    raise
                if isinstance(error, SandboxDiskFull):
                    raise OSError(errno.ENOSPC, str(error)) from None
                await retry.wait("sandbox_down", str(error))
