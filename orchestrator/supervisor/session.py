"""One supervisor's time with a run: take the lock, run the loop, and leave things resumable."""

import asyncio
import copy
import errno
import os
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from structlog.typing import FilteringBoundLogger

from orchestrator import sandbox
from orchestrator.errors import InputError, OrchestrateError, Paused
from orchestrator.journal import events as e
from orchestrator.journal import live_output
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.journal.status import Status, status_of
from orchestrator.journal.writer import Journal, Listener
from orchestrator.models.base import ModelError
from orchestrator.sandbox.base import RunIdentity, SandboxDown
from orchestrator.settings import load_settings
from orchestrator.startup import overrides, preflight, rehearsal
from orchestrator.startup.create import VERSION
from orchestrator.supervisor import control
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.disk_watch import DiskWatch
from orchestrator.supervisor.lane.sandbox import LaneSandboxes
from orchestrator.supervisor.lane.wiring import Lanes
from orchestrator.supervisor.lessons.propose import propose_lessons
from orchestrator.supervisor.lessons.read import read_lessons
from orchestrator.supervisor.limits import deadline
from orchestrator.supervisor.limits.loops import describe_loop
from orchestrator.supervisor.log import logbook
from orchestrator.supervisor.loop import supervise
from orchestrator.supervisor.meters import open_meters
from orchestrator.supervisor.prepare import changes
from orchestrator.supervisor.prepare.moved_run import follow_move
from orchestrator.supervisor.prepare.preparation import Preparation
from orchestrator.supervisor.recover import adopt_other_run
from orchestrator.supervisor.shutdown import shut_down
from orchestrator.support.aio import CutOff, background, gather_two, in_thread, run_until, when
from orchestrator.task.schema import Task

_HEARTBEAT = 0.2
_TICK = 10.0
_DISK_RESERVE = 64 * 1024  # freed when the disk is full, so that the journal can still say so


class _PauseRequested(Exception):
    """`orchestrate pause` wants what Ctrl-C does."""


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
        task = overrides.requested_task(folder, state, sets) if sets else state.task
        if state.ended and state.ended.state == "finished" and task == state.task:
            return status_of(folder, state, supervised=False)
        preflight.check_keys(task, state.created.rehearsal)
        preflight.check_mcp_sdk(task)
        journal.read_secrets(task)
        run = await _context(journal, state.task)
        journal.listeners += listeners
        with logbook(journal, load_settings().log_level) as log:
            await follow_move(run)
            if task != state.task:
                run = await _context(journal, task)
                await changes.try_sandboxes(run, task)
                overrides.record_change(journal, task)
            overrides.refresh_task_file(journal)
            last_state = await _run_session(run, opened, extendable, log)
        return status_of(folder, last_state, supervised=False)


async def _context(journal: Journal, task: Task) -> RunContext:
    owner = RunIdentity.of(journal.folder, journal.state)
    return RunContext.of(journal, await in_thread(sandbox.backend, task.sandbox, owner))


async def _run_session(
    run: RunContext, opened: e.WindowOpened | None, extendable: bool, log: FilteringBoundLogger
) -> RunState:
    sandboxes = LaneSandboxes(run)
    reserve = run.journal.folder.inner / "ballast"
    try:
        reserve.write_bytes(os.urandom(_DISK_RESERVE))
        run.journal.append(e.SupervisorStarted(VERSION, socket.gethostname(), os.getpid()))
        if opened:
            run.journal.append(opened)
        shut = deadline.reaches(run.state, deadline.SHUT)
        ending = await run_until(shut, _work(run, sandboxes))
        evidence = describe_loop(run.state, ending)
        ended = e.RunEnded("stopped" if ending in e.RESUMABLE else "finished", ending, evidence)
    except (Exception, asyncio.CancelledError) as error:
        ended = _end_for(error, run.state.has_spent)
        if ended.reason == "error":
            log.exception("unexpected_error")
    reserve.unlink(missing_ok=True)
    with suppress(asyncio.CancelledError):
        await shut_down(run.state, sandboxes, ended, extendable)
        if ended.reason != "disk_full":
            with suppress(OSError):  # best/ may have been left behind
                await run.snapshots.publish_best(run.state)
    try:
        run.journal.append(ended)
    except OSError:  # on disk this reads as a crash, which is as resumable
        unsaved = copy.copy(run.state)
        unsaved.ended = ended
        return unsaved
    return run.state


async def _work(run: RunContext, sandboxes: LaneSandboxes) -> e.Ending:
    state = run.state
    live_output.clear(run.journal.folder)
    control.read_inbox(run.journal)
    if not state.instances:
        for warning in preflight.warnings(state.task, state.created.rehearsal):
            run.journal.append(e.Warned(warning))

    def stop_requested() -> bool:
        instances = filter(None, (lane.instance for lane in state.lanes.values()))
        return state.stop_requested and all(i.parked for i in instances)  # others must hand off

    async def get_ready() -> None:
        await deadline.opens(run.journal)
        preparation = Preparation(sandboxes.leader, run.snapshots)
        if state.changes:
            await preparation.ensure_setup()
            await changes.carry_out(run, sandboxes)
        await preparation.prepare()

    disk = DiskWatch(run)
    async with background(_heartbeat(run.journal, disk)), AsyncExitStack() as stack:
        try:
            # An SDK takes about as long to import as a container to start.
            meters, _ = await gather_two(
                stack.enter_async_context(open_meters(run.journal)),
                run_until(when(stop_requested), get_ready()),
            )
        except CutOff:
            return state.ending or "stop"
        await read_lessons(run.journal)
        lanes = Lanes(run, meters, sandboxes)
        if state.inherited and not state.inherited.is_merged:
            await adopt_other_run(lanes.leader, state.inherited)
        ending = await supervise(lanes)
        await propose_lessons(run, meters.agent, ending)
    disk.check()
    if state.created.rehearsal and (failures := rehearsal.failures(state)):
        run.journal.append(e.Warned(failures))
    return ending


async def _heartbeat(journal: Journal, disk: DiskWatch) -> None:
    """Read the inbox, watch the window and the disk, and keep the clocks read and saved."""
    state = journal.state
    while True:
        await asyncio.sleep(_HEARTBEAT)
        control.read_inbox(journal)
        if journal.folder.is_asked_to_pause():
            raise _PauseRequested
        disk.check()
        if state.ending is None and deadline.has_reached(state, deadline.CLOSING):
            journal.append(e.RunEnding("until"))
        for number, lane in state.lanes.items():
            if journal.clock(number).read() - lane.spent.seconds > _TICK:
                journal.append(e.Tick(lane=number))


def _end_for(error: BaseException, has_spent: bool) -> e.RunEnded:
    match error:
        case asyncio.CancelledError() | _PauseRequested():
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
