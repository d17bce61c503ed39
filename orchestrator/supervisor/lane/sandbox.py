"""Gives a lane a new sandbox, with files from a snapshot and nothing else that was ever done."""

from orchestrator.journal import events as e
from orchestrator.snapshots.trees import check_out, graft
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lane.wiring import Lane


async def restore_best(lane: Lane) -> None:
    assert lane.run.state.setup
    tree = await best_files(lane.run, lane.state.best_tree)
    await rebuild(lane, tree, lane.run.state.setup.base)


async def best_files(run: RunContext, tree: str | None) -> str:
    """With git's history as at the start: its commits, stash and reflog hold discarded work."""
    start = run.state.snapshots[0].tree
    return await run.with_store(lambda: graft(run.store, tree or start, start, ["**/.git"]))


async def rebuild(lane: Lane, tree: str, image: str) -> None:
    """Replace the lane's workspace and sandbox. After a crash, it is simply done again."""
    run = lane.run
    await lane.discard_sandbox()
    await run.with_store(lambda: check_out(run.store, tree, lane.workspace))
    lane.record(e.Restored(tree, image))
    await lane.shell.ready()
