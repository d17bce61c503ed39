"""What becomes of a sandbox when its supervisor leaves."""

import asyncio
from contextlib import suppress

from orchestrator.journal import events as e
from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.shell import Shell
from orchestrator.supervisor.lane import LiveLane, give_back
from orchestrator.waiting import in_thread

_LONGEST_PAUSING = 30  # seconds; an engine that hangs must not hold up Ctrl-C


async def leave(lane: LiveLane, ended: e.RunEnded) -> None:
    """Best effort: whatever cannot be done now, `resume` or `clean` does later."""
    if lane.state.image is None:
        return
    lane.shell.close()
    with suppress(SandboxDown, OSError):
        if ended.state == "finished" or not lane.run.state.instances:
            await _pack_up(lane, ended)
        else:
            async with asyncio.timeout(_LONGEST_PAUSING):
                await _pause(lane)


async def _pause(lane: LiveLane) -> None:
    """Jobs are frozen rather than ended: they use no time that the budget does not count."""
    shell = Shell(lane.shell.sandbox, lane.tell_of_loss)
    try:
        await shell.hand_over()
    finally:
        shell.close()
        await in_thread(shell.sandbox.freeze)


async def _pack_up(lane: LiveLane, ended: e.RunEnded) -> None:
    """Leave nothing running. Where more budget could follow, keep what the agent installed."""
    run, sandbox, setup = lane.run, lane.shell.sandbox, lane.run.state.setup
    assert setup
    needed = {setup.base} if ended.state in ("stopped", "interrupted") else set()
    if (
        ended.reason.startswith("budget")
        and run.state.instances
        and not run.state.created.rehearsal
    ):
        lane.record(e.SandboxSaved(await in_thread(sandbox.save)))
        needed.add(setup.base)
    if sandbox.foreign_owner:
        await in_thread(sandbox.kill)
    await give_back(sandbox)
    for image in (sandbox.plan.image, setup.base):
        if image not in needed:
            await in_thread(run.backend.forget, image)
