"""`restore: best`: the next instance gets the best files, and nothing else that was ever done."""

from orchestrator.journal import events as e
from orchestrator.snapshots.trees import check_out, graft
from orchestrator.supervisor.lane import LiveLane


async def restore_best(lane: LiveLane) -> None:
    run, state = lane.run, lane.run.state
    start = state.snapshots[0].tree
    best = state.best.tree if state.best else start
    # The history holds the discarded work too, in its commits, stash and reflog.
    tree = await run.with_store(lambda: graft(run.store, best, start, ["**/.git"]))
    assert state.setup
    await rebuild(lane, tree, state.setup.base)


async def rebuild(lane: LiveLane, tree: str, image: str) -> None:
    """Replace the lane's workspace and sandbox. After a crash, it is simply done again."""
    run = lane.run
    await lane.discard_sandbox()
    await run.with_store(lambda: check_out(run.store, tree, lane.workspace))
    lane.record(e.Restored(tree, image))
    await lane.shell.ready()
