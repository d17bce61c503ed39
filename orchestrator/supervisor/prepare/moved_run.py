"""Lets a run go on with what it had installed, after its folder has been moved."""

from orchestrator.journal import events as e
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lane.sandbox import LaneSandbox, LaneSandboxes
from orchestrator.support.aio import in_thread
from orchestrator.support.templates import message


async def follow_move(run: RunContext) -> None:
    """Does nothing for a run that is where it was. After a crash, it is simply done again."""
    state = run.state
    if state.setup is None:
        return
    moved = await in_thread(run.backend.take_over)
    in_use = {f"lane-{sandbox.log.number}": sandbox for sandbox in LaneSandboxes(run).in_use}
    is_finished = state.ended and state.ended.state == "finished"
    replaced = []
    for old in moved:
        sandbox = in_use.get(old.name)
        if sandbox is None or old.is_replaced or is_finished:
            await in_thread(old.remove)
            continue
        log = sandbox.log
        earlier = log.state.image
        if old.save:
            log.record(e.SandboxSaved(await in_thread(old.save)))
        _tell_agent(sandbox)
        await in_thread(old.remove)
        replaced.append((sandbox, earlier))
    for sandbox, earlier in replaced:
        # Started here, since the lane would report a new sandbox as a loss of files.
        await sandbox.factory.retry_while_down(sandbox.current.start)
        await sandbox.delete_if_unused(earlier)


def _tell_agent(sandbox: LaneSandbox) -> None:
    log = sandbox.log
    if log.state.spent.steps and not log.state.restored:
        has_new_paths = not log.task.sandbox.capabilities.isolated
        workdir = sandbox.current.workdir if has_new_paths else None
        log.notify(message("notices", "run_moved", new_workdir=workdir))
