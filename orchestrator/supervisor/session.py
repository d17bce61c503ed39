"""One supervisor's time with a run: take the lock, run the loop, and leave things resumable."""

import asyncio
import errno
import os
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from structlog.typing import FilteringBoundLogger

from orchestrator import models, sandbox
from orchestrator.errors import InputError, OrchestrateError, Paused
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.status import Status, status_of
from orchestrator.journal.writing import Journal, Listener
from orchestrator.models.base import ModelError
from orchestrator.sandbox.base import SandboxDown
from orchestrator.settings import secrets
from orchestrator.supervisor import changes, people, preflight
from orchestrator.supervisor.creation import VERSION
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.leaving import leave
from orchestrator.supervisor.logbook import logbook
from orchestrator.supervisor.loop import supervise
from orchestrator.supervisor.preparation import metered_model, prepare
from orchestrator.supervisor.run import Run, owner_of
from orchestrator.waiting import CutOff, alongside, unless

_HEARTBEAT = 0.2
_TICK = 10.0
_BALLAST = 64 * 1024  # freed when the disk is full, so that the journal can still say so
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def resume_run(
    folder: RunFolder,
    sets: Sequence[str] = (),
    listeners: Sequence[Listener] = (),
    log_level: str = "info",
) -> Status:
    """Supervise a run until it ends or pauses. Raises InputError, and then has changed nothing."""
    with Journal(folder) as journal:
        state = journal.state
        task = changes.changed_task(state.task, sets) if sets else state.task
        if state.ended and state.ended.state == "finished" and task == state.task:
            return status_of(folder, state, supervised=False)
        if not state.created.rehearsal:
            models.credentials(task.model)
        journal.secrets = secrets(task.model.api_key_env)
        run = Run(journal, sandbox.backend(task.sandbox, owner_of(folder, state)))
        journal.listeners += listeners
        with logbook(journal, log_level) as log:
            if task != state.task:
                changes.record_change(journal, task)
            asyncio.run(_conduct(run, log))
        return status_of(folder, state, supervised=False)


async def _conduct(run: Run, log: FilteringBoundLogger) -> None:
    lane, ballast = LiveLane(run, 1), run.folder.inner / "ballast"
    work = asyncio.create_task(_work(lane))
    with _cancelled_by_signals(work):
        try:
            ballast.write_bytes(os.urandom(_BALLAST))
            ending = await work
            ended = e.RunEnded("stopped" if ending in e.RESUMABLE else "finished", ending)
        except asyncio.CancelledError:
            ended = e.RunEnded("interrupted", "signal")
        except Exception as error:
            work.cancel()
            ended = _ended_by(error, spent=bool(run.state.instances))
            if ended.reason == "error":
                log.exception("unexpected_error")
        ballast.unlink(missing_ok=True)
        await leave(lane, ended)
        try:
            run.journal.append(ended)
        except OSError:
            run.state.ended = ended  # on disk this reads as a crash, which is as resumable


async def _work(lane: LiveLane) -> e.Ending:
    run = lane.run
    run.journal.append(e.SupervisorStarted(VERSION, socket.gethostname(), os.getpid()))
    people.read_inbox(run.journal, working=False)
    if not run.state.instances:
        for warning in preflight.warnings(run.task):
            run.journal.append(e.Warned(warning))

    async def called_off_before_any_work() -> None:
        while not run.state.is_called_off or run.state.instances:
            await asyncio.sleep(_HEARTBEAT)

    async with alongside(_attend(run.journal)), metered_model(run):
        with suppress(CutOff):
            await unless(called_off_before_any_work, prepare(lane))
        return await supervise(lane)


async def _attend(journal: Journal) -> None:
    """Read the inbox, and keep the clocks read and saved."""
    while True:
        await asyncio.sleep(_HEARTBEAT)
        people.read_inbox(journal)
        for number, lane in journal.state.lanes.items():
            if journal.clock(number).read() - lane.spent.seconds > _TICK:
                journal.append(e.Tick(lane=number))


def _ended_by(error: Exception, spent: bool) -> e.RunEnded:
    match error:
        case Paused():
            return e.RunEnded("stopped", error.reason, str(error))
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return e.RunEnded("stopped", "disk_full", "The disk is full. Free some space.")
        case ModelError():
            return e.RunEnded("failed", "rejected", str(error))
        case InputError() | SandboxDown() if not spent:
            return e.RunEnded("failed", "bad_input", str(error))
        case SandboxDown():
            return e.RunEnded("stopped", "sandbox_down", str(error))
        case OrchestrateError():
            return e.RunEnded("failed", "error", str(error))
    return e.RunEnded("failed", "error", f"{error!r}. The traceback is in log.jsonl.")


@contextmanager
def _cancelled_by_signals(work: asyncio.Task[e.Ending]) -> Iterator[None]:
    """The first signal cancels the work. Later ones are ignored, so that it is left in order."""
    loop, is_main = (
        asyncio.get_running_loop(),
        threading.current_thread() is threading.main_thread(),
    )
    handled = {n: signal.getsignal(n) for n in _SIGNALS if is_main}
    if handled.get(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
        del handled[signal.SIGHUP]
    for number in handled:
        loop.add_signal_handler(number, lambda: work.cancelling() or work.cancel())
    try:
        yield
    finally:
        for number, before in handled.items():
            loop.remove_signal_handler(number)
            signal.signal(number, before)
