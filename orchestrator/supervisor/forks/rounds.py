"""A round of a fork: lanes start from the same files, work apart, and one of them goes on."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import cast

from orchestrator.journal import events as e
from orchestrator.journal.state.run import ENDINGS
from orchestrator.supervisor.forks import advisor, winner
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.supervisor.lane.wiring import Lane, Lanes
from orchestrator.supervisor.limits.triggers import run_over
from orchestrator.support.aio import gather
from orchestrator.task.schema import Task

Work = Callable[[Lane], Awaitable[e.EndedBy]]


async def open_round(leader: Lane) -> None:
    log = leader.log
    state = log.run_state
    sandbox = leader.sandbox
    fork = log.task.fork
    assert fork
    if log.task.restore == "best":
        start = state.best_of_all
        image = log.base_image
        tree = await sandbox.with_first_history(start.tree if start else None)
    else:
        snapshot = await sandbox.snapshot()
        start = await leader.scorer.score_if_changed(snapshot, "strategy")
        tree = snapshot.tree
        image = await sandbox.save() if log.state.spent.steps else log.base_image
    first = len(state.lanes) + 1
    score = start.seq if start else None
    branches = [e.Branch(first + n, log.number, tree, image, score) for n in range(fork.lanes)]
    if fork.advisor:
        branches = await advisor.direct(sandbox, leader.judge, leader.snapshots, branches)
    await sandbox.pause()
    log.record(e.Forked(len(state.rounds) + 1, tuple(branches), _lane_limits(log.task)))


def _lane_limits(task: Task) -> dict[str, float]:
    assert task.fork
    share = task.fork.share
    budget = dict(task.budget) | {"instances": None}
    limits = {key: limit * share for key, limit in budget.items() if limit and share}
    for key in limits.keys() & {"steps", "attempts"}:
        limits[key] = max(math.floor(limits[key] + 1e-9), 1)
    return limits | ({"instances": task.fork.instances} if task.fork.instances else {})


async def run_round(lanes: Lanes, work: Work) -> e.Ending | None:
    """Run the open round's lanes and pick its winner. Returns why the run is over, if it is."""
    state = lanes.run.state
    fork = state.task.fork
    assert state.round
    assert fork
    numbers = [branch.lane for branch in state.round.branches]
    turn = asyncio.Semaphore(fork.jobs)

    async def run_lane(lane: Lane) -> None:
        async with turn:
            if lane.log.state.finished or run_over(state):
                return
            if lane.log.state.image is None:
                await _build(lane.sandbox)
            why = await work(lane)
            if why in ENDINGS:
                lane.log.record(e.RunEnding(cast(e.Ending, why)))
            else:
                lane.log.record(e.LaneFinished(why))
                await lane.sandbox.pause()  # its jobs would slow the other lanes

    await gather(*(run_lane(lanes[number]) for number in numbers))
    ending = run_over(state)
    if ending and (ending in e.RESUMABLE or state.is_nightly(ending)):
        return ending  # the round goes on at the next start
    if any(state.lanes[number].spent.steps for number in numbers):
        lanes.run.journal.append(await winner.pick(state, lanes.leader.judge, numbers))
    else:
        lanes.leader.log.record(e.Picked("no lane could pay for a step"))
    await remove_losing_lanes(lanes)
    return ending


async def _build(sandbox: LaneSandbox) -> None:
    branch = sandbox.log.state.branch
    assert branch
    has_image = await sandbox.factory.has_image(branch.image)
    await sandbox.rebuild(branch.tree, branch.image if has_image else sandbox.log.base_image)


async def remove_losing_lanes(lanes: Lanes) -> None:
    """Remove the lanes that lost, and have workspace/ show the leader's files."""
    state = lanes.run.state
    folder = lanes.run.journal.folder
    if state.leader == 1 and not state.rounds:
        return
    for number, lane in state.lanes.items():
        files = folder.workspace(number)
        if lane.closed and lane.image and files.exists() and not files.is_symlink():
            sandbox = lanes.drop(number).sandbox
            await sandbox.close_series()
            await sandbox.discard()
    if state.leader != 1:
        link = folder.inner / "workspace"
        link.unlink(missing_ok=True)
        link.symlink_to(Path(folder.workspace(state.leader)).relative_to(folder.path))
        link.replace(folder.workspace())
    await lanes.run.snapshots.prune(state)
