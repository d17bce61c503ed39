"""One supervisor's time with a run: take the lock, run the loop, and leave things resumable."""

import asyncio
import errno
import os
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from structlog.typing import FilteringBoundLogger

from orchestrator import sandbox
from orchestrator.errors import InputError, OrchestrateError, Paused
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.redaction import secrets_of
from orchestrator.journal.status import Status, status_of
from orchestrator.journal.writer import Journal, Listener
from orchestrator.models.base import ModelError
from orchestrator.sandbox.base import SandboxDown
from orchestrator.settings import load_settings
from orchestrator.startup import overrides, preflight, rehearsal
from orchestrator.startup.create import VERSION
from orchestrator.supervisor import control
from orchestrator.supervisor.context import RunContext, owner_of
from orchestrator.supervisor.lane.wiring import Lanes
from orchestrator.supervisor.limits import deadline
from orchestrator.supervisor.limits.loops import describe_loop
from orchestrator.supervisor.log import logbook
from orchestrator.supervisor.loop import supervise
from orchestrator.supervisor.meters import metered
from orchestrator.supervisor.moved_run import follow_move
from orchestrator.supervisor.prepare import prepare, take_over
from orchestrator.supervisor.shutdown import leave
from orchestrator.support.aio import CutOff, background, gather_two, in_thread, run_until, when

_HEARTBEAT = 0.2
_TICK = 10.0
_BALLAST = 64 * 1024  # freed when the disk is full, so that the journal can still say so


async def resume_run(
    folder: RunFolder,
    sets: Sequence[str] = (),
    listeners: Sequence[Listener] = (),
    opened: e.WindowOpened | None = None,
    extendable: bool = True,
) -> Status:
    """Supervise a run until it ends or pauses. If cancelled, it pauses the run and returns.

    `opened` is a scheduled start's window. Unless it is `extendable`, a finished run keeps no
    image. Raises InputError, and then has changed nothing.
    """
    with await in_thread(Journal, folder) as journal:
        state = journal.state
        task = overrides.changed_task(state.task, sets) if sets else state.task
        if state.ended and state.ended.state == "finished" and task == state.task:
            return status_of(folder, state, supervised=False)
        if not state.created.rehearsal:
            preflight.check_keys(task)
        journal.secrets = secrets_of(task)
        run = RunContext(
            journal, await in_thread(sandbox.backend, task.sandbox, owner_of(folder, state))
        )
        journal.listeners += listeners
        with logbook(journal, load_settings().log_level) as log:
            await follow_move(run)
            if task != state.task:
                overrides.record_change(journal, task)
            await _conduct(run, opened, extendable, log)
        return status_of(folder, state, supervised=False)


async def _conduct(
    run: RunContext, opened: e.WindowOpened | None, extendable: bool, log: FilteringBoundLogger
) -> None:
    lanes = Lanes(run)
    ballast = run.folder.inner / "ballast"
    try:
        ballast.write_bytes(os.urandom(_BALLAST))
        run.journal.append(e.SupervisorStarted(VERSION, socket.gethostname(), os.getpid()))
        if opened:
            run.journal.append(opened)
        ending = await run_until(deadline.reaches(run.state, deadline.SHUT), _work(lanes))
        evidence = describe_loop(run.state, ending)
        ended = e.RunEnded("stopped" if ending in e.RESUMABLE else "finished", ending, evidence)
    except (Exception, asyncio.CancelledError) as error:
        ended = _end_for(error, run.state.has_spent)
        if ended.reason == "error":
            log.exception("unexpected_error")
    ballast.unlink(missing_ok=True)
    with suppress(asyncio.CancelledError):
        await leave(lanes, ended, extendable)
    try:
        run.journal.append(ended)
    except OSError:
        run.state.ended = ended  # on disk this reads as a crash, which is as resumable


async def _work(lanes: Lanes) -> e.Ending:
    run = lanes.run
    state = lanes.run.state
    control.read_inbox(run.journal)
    if not state.instances:
        for warning in preflight.warnings(run.task, state.created.rehearsal):
            run.journal.append(e.Warned(warning))

    def stop_requested() -> bool:
        instances = filter(None, (lane.instance for lane in state.lanes.values()))
        return state.stop_requested and all(i.parked for i in instances)  # others must hand off

    async def get_ready() -> None:
        await deadline.opens(run.journal)
        await prepare(lanes.leader)

    async with background(_attend(run.journal)), AsyncExitStack() as stack:
        try:
            # An SDK takes about as long to import as a container to start.
            await gather_two(
                stack.enter_async_context(metered(run)),
                run_until(when(stop_requested), get_ready()),
            )
        except CutOff:
            return state.ending or "stop"
        if state.inherited:
            await take_over(lanes.leader, state.inherited)
        ending = await supervise(lanes)
    if state.created.rehearsal and (failures := rehearsal.failures(state)):
        run.journal.append(e.Warned(failures))
    return ending


async def _attend(journal: Journal) -> None:
    """Read the inbox, watch the window, and keep the clocks read and saved."""
    state = journal.state
    while True:
        await asyncio.sleep(_HEARTBEAT)
        control.read_inbox(journal)
        if state.ending is None and deadline.has_reached(state, deadline.CLOSING):
            journal.append(e.RunEnding("until"))
        for number, lane in state.lanes.items():
            if journal.clock(number).read() - lane.spent.seconds > _TICK:
                journal.append(e.Tick(lane=number))


def _end_for(error: BaseException, has_spent: bool) -> e.RunEnded:
    match error:
        case asyncio.CancelledError():
            return e.RunEnded("interrupted", "signal")
        case CutOff():
            return e.RunEnded("stopped", "until")
        case Paused():
            return e.RunEnded("stopped", error.reason, str(error))
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return e.RunEnded("stopped", "disk_full", "The disk is full. Free some space.")
        case ModelError():
            return e.RunEnded("failed", "rejected", str(error))
        case InputError() | SandboxDown() if not has_spent:
            return e.RunEnded("failed", "bad_input", str(error))
        case SandboxDown():
            return e.RunEnded("stopped", "sandbox_down", str(error))
        case OrchestrateError():
            return e.RunEnded("failed", "error", str(error))
    return e.RunEnded("failed", "error", f"{error!r}. The traceback is in log.jsonl.")
