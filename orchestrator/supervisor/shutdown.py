"""What becomes of the sandboxes when their supervisor leaves."""

import asyncio
from contextlib import suppress

from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.sandbox.base import SandboxDown
from orchestrator.supervisor.lane.sandbox import LaneSandbox, LaneSandboxes
from orchestrator.support.aio import gather


async def shut_down(
    state: RunState, sandboxes: LaneSandboxes, ended: e.RunEnded, extendable: bool
) -> None:
    """Best effort: whatever cannot be done now, `resume` or `clean` does later."""
    if state.setup is None:
        return
    nightly = ended.reason in ("until", "night_budget") and not state.round
    is_last_night = nightly and state.task.schedule and state.task.schedule.mode == "fresh"
    if is_last_night or ended.state == "finished" or not (state.instances or state.round):
        with suppress(SandboxDown, OSError):
            await _remove_sandbox(sandboxes.leader, ended, extendable)
    else:
        await asyncio.gather(*(sandbox.pause() for sandbox in sandboxes.in_use))


async def _remove_sandbox(leader: LaneSandbox, ended: e.RunEnded, extendable: bool) -> None:
    """Leave nothing running. Where more budget could follow, keep what the agent installed."""
    log = leader.log
    state = log.run_state
    sandbox = leader.current
    sandbox.close()
    needed = {log.base_image} if ended.state in ("stopped", "interrupted") else set()
    may_go_on = ended.reason.startswith("budget") or ended.reason == "target"  # with a higher one
    if extendable and may_go_on and state.instances and not state.created.rehearsal:
        needed.add(log.base_image)
        if log.task.restore == "none":
            with suppress(SandboxDown, asyncio.CancelledError):  # the sandbox must go regardless
                log.record(e.SandboxSaved(await sandbox.save()))
    await gather(sandbox.remove(), leader.close_series())
    forked = [branch.image for forked in reversed(state.rounds) for branch in forked.branches]
    for image in dict.fromkeys([sandbox.config.image, *forked, log.base_image]):
        if image not in needed:
            await leader.factory.delete_image(image)
