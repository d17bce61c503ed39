"""A round of a fork: lanes start from the same files, work apart, and one of them goes on."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import cast

from orchestrator.journal import events as e
from orchestrator.journal.state.run import ENDINGS
from orchestrator.supervisor.checks import scorer
from orchestrator.supervisor.forks import advisor, winner
from orchestrator.supervisor.lane.sandbox import best_files, rebuild
from orchestrator.supervisor.lane.wiring import Lane, Lanes
from orchestrator.supervisor.limits.triggers import run_over
from orchestrator.supervisor.shutdown import pause
from orchestrator.support.aio import gather

Work = Callable[[Lane], Awaitable[e.EndedBy]]


async def open_round(leader: Lane) -> None:
    run = leader.run
    state = leader.run.state
    fork = leader.run.task.fork
    assert fork
    assert state.setup
    if run.task.restore == "best":
        start = state.best
        image = state.setup.base
        tree = await best_files(run, start.tree if start else None)
    else:
        snapshot = await leader.snapshot()
        start = await scorer.score_if_changed(leader, snapshot)
        tree = snapshot.tree
        image = await leader.save_sandbox() if leader.state.spent.steps else state.setup.base
    first = len(state.lanes) + 1
    score = start.seq if start else None
    branches = [e.Branch(first + n, leader.number, tree, image, score) for n in range(fork.lanes)]
    if fork.advisor:
        branches = await advisor.direct(leader, branches)
    await pause(leader)
    leader.record(e.Forked(len(state.rounds) + 1, tuple(branches), _lane_limits(leader)))


def _lane_limits(leader: Lane) -> dict[str, float]:
    task = leader.run.task
    assert task.fork
    share = task.fork.share
    budget = dict(task.budget) | {"instances": None}
    limits = {key: limit * share for key, limit in budget.items() if limit and share}
    if "steps" in limits:
        limits["steps"] = max(math.floor(limits["steps"] + 1e-9), 1)
    return limits | ({"instances": task.fork.instances} if task.fork.instances else {})


async def play_round(lanes: Lanes, work: Work) -> e.Ending | None:
    """Run the open round's lanes and pick its winner. Returns why the run is over, if it is."""
    state = lanes.run.state
    fork = lanes.run.task.fork
    assert state.round
    assert fork
    numbers = [branch.lane for branch in state.round.branches]
    turn = asyncio.Semaphore(fork.jobs)

    async def play(lane: Lane) -> None:
        async with turn:
            if lane.state.finished or run_over(state):
                return
            if lane.state.image is None:
                await _build(lane)
            why = await work(lane)
            if why in ENDINGS:
                lane.record(e.RunEnding(cast(e.Ending, why)))
            else:
                lane.record(e.LaneFinished(why))
                await pause(lane)  # its jobs would slow the other lanes

    await gather(*(play(lanes[number]) for number in numbers))
    ending = run_over(state)
    if ending and (ending in e.RESUMABLE or state.is_nightly(ending)):
        return ending  # the round goes on at the next start
    if any(state.lanes[number].spent.steps for number in numbers):
        lanes.run.journal.append(await winner.pick(lanes, numbers))
    else:
        lanes.leader.record(e.Picked("no lane could pay for a step"))
    await clear_away(lanes)
    return ending


async def _build(lane: Lane) -> None:
    branch = lane.state.branch
    setup = lane.run.state.setup
    assert branch
    assert setup
    image = branch.image if await lane.has_image(branch.image) else setup.base
    await rebuild(lane, branch.tree, image)


async def clear_away(lanes: Lanes) -> None:
    """Remove the lanes that lost, and have workspace/ show the leader's files."""
    state = lanes.run.state
    folder = lanes.run.folder
    if state.leader == 1 and not state.rounds:
        return
    for number, lane in state.lanes.items():
        files = folder.workspace(number)
        if lane.closed and lane.image and files.exists() and not files.is_symlink():
            await lanes.drop(number).discard_sandbox()
    if state.leader != 1:
        link = folder.inner / "workspace"
        link.unlink(missing_ok=True)
        link.symlink_to(Path(folder.workspace(state.leader)).relative_to(folder.path))
        link.replace(folder.workspace())
    await lanes.run.drop_unkept_snapshots()
