"""Lets a run go on with what it had installed, after its folder has been moved."""

from orchestrator.journal import events as e
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lane.wiring import Lane, Lanes
from orchestrator.support.aio import in_thread

_MOVED = (
    "The run's folder was moved or copied, so the sandbox was restarted. Files and installed "
    "packages are intact, but every background job is gone."
)
_NEW_PATHS = (
    " The workspace is now {workdir}, and $HOME has moved too. Do not use the old paths. Whatever "
    "has them written in it, such as a virtualenv, must be made again."
)


async def follow_move(run: RunContext) -> None:
    """Does nothing for a run that is where it was. After a crash, it is simply done again."""
    if run.state.setup is None:
        return
    moved = await in_thread(run.backend.take_over)
    lanes = {f"lane-{lane.number}": lane for lane in Lanes(run).in_use} if moved else {}
    is_finished = run.state.ended and run.state.ended.state == "finished"
    for old in moved:
        lane = lanes.get(old.name)
        if lane is None or old.is_replaced or is_finished:
            await in_thread(old.remove)
            continue
        earlier = lane.state.image
        if old.save:
            lane.record(e.SandboxSaved(await in_thread(old.save)))
        _tell_agent(lane)
        await in_thread(old.remove)
        # Started here, since the lane's shell would report a new sandbox as a loss of files.
        await in_thread(lane.shell.sandbox.start)
        shared = {branch.image for forked in run.state.rounds for branch in forked.branches}
        if earlier and earlier not in {lane.state.image, run.state.setup.base, *shared}:
            await in_thread(run.backend.forget, earlier)


def _tell_agent(lane: Lane) -> None:
    if lane.state.spent.steps and not lane.state.restored:
        workdir = lane.shell.sandbox.workdir
        has_new_paths = workdir == str(lane.workspace)
        lane.notify(_MOVED + (_NEW_PATHS.format(workdir=workdir) if has_new_paths else ""))
