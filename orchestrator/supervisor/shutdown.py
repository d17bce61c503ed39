"""What becomes of the sandboxes when their supervisor leaves."""

import asyncio
from contextlib import suppress

from orchestrator.journal import events as e
from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.mounted.shell import Shell
from orchestrator.supervisor.lane.wiring import Lane, Lanes, give_back
from orchestrator.support.aio import in_thread

_LONGEST_PAUSING = 30  # seconds; an engine that hangs must not hold up Ctrl-C


async def leave(lanes: Lanes, ended: e.RunEnded, extendable: bool) -> None:
    """Best effort: whatever cannot be done now, `resume` or `clean` does later."""
    state = lanes.run.state
    if state.setup is None:
        return
    nightly = ended.reason in ("until", "night_budget") and not state.round
    is_last_night = nightly and state.task.schedule and state.task.schedule.mode == "fresh"
    if is_last_night or ended.state == "finished" or not (state.instances or state.round):
        with suppress(SandboxDown, OSError):
            await _pack_up(lanes.leader, ended, extendable)
    else:
        await asyncio.gather(*(pause(lane) for lane in lanes.in_use))


async def pause(lane: Lane) -> None:
    """Jobs are frozen rather than ended: they use no time that the budget does not count."""
    lane.shell.close()
    shell = Shell(lane.shell.sandbox, lane.tell_of_loss)
    with suppress(SandboxDown, OSError):
        async with asyncio.timeout(_LONGEST_PAUSING):
            try:
                await shell.hand_over()
            finally:
                shell.close()
                await in_thread(shell.sandbox.freeze)


async def _pack_up(lane: Lane, ended: e.RunEnded, extendable: bool) -> None:
    """Leave nothing running. Where more budget could follow, keep what the agent installed."""
    run = lane.run
    state = lane.run.state
    sandbox = lane.shell.sandbox
    assert state.setup
    lane.shell.close()
    needed = {state.setup.base} if ended.state in ("stopped", "interrupted") else set()
    may_go_on = ended.reason.startswith("budget") or ended.reason == "target"  # with a higher one
    if extendable and may_go_on and state.instances and not state.created.rehearsal:
        needed.add(state.setup.base)
        if run.task.restore == "none":
            with suppress(SandboxDown, asyncio.CancelledError):  # the sandbox must go regardless
                lane.record(e.SandboxSaved(await in_thread(sandbox.save)))
    if sandbox.foreign_owner:
        await in_thread(sandbox.kill)
    await give_back(sandbox)
    forked = [branch.image for forked in reversed(state.rounds) for branch in forked.branches]
    for image in dict.fromkeys([sandbox.plan.image, *forked, state.setup.base]):
        if image not in needed:
            await in_thread(run.backend.forget, image)
