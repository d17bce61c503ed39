"""Measures snapshots, and keeps best/ equal to the best of them."""

import asyncio
import fcntl
import socket
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from orchestrator.files import remove, try_lock, write_whole
from orchestrator.journal import events as e
from orchestrator.snapshots.trees import check_out
from orchestrator.supervisor.checks.score_output import Reading, read_score
from orchestrator.supervisor.checks.stage import graded_tree, run_check, tampered_with
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.run import Run
from orchestrator.text import clip

OUTPUT_KEPT = 3000


async def score(
    lane: LiveLane, snapshot: e.SnapshotTaken, by: e.Scorer, description: str = ""
) -> e.Scored:
    """Score a snapshot. If any repeat fails, the attempt has."""
    run, spec, began = lane.run, lane.run.task.score, time.monotonic()
    assert spec
    lane.record(e.Busy("scoring"))
    tree = await graded_tree(run, spec, snapshot.tree)
    reading = Reading(error=await tampered_with(run, spec, snapshot.tree, tree))
    values, output = list[float](), ""
    while reading.error is None and len(values) < (1 if by == "confirm" else spec.repeats):
        async with _turn(lane) if spec.exclusive else nullcontext():
            outcome = await run_check(lane, "score", spec, spec.command, tree)
        reading, output = read_score(outcome, spec), outcome.text
        values += [] if reading.value is None else [reading.value]
    attempt = lane.record(
        e.Scored(
            by=by,
            snapshot=snapshot.number,
            tree=tree,
            description=description,
            value=None if reading.error else statistics.median(values),
            error=reading.error,
            values=tuple(values),
            metrics=reading.metrics,
            output=clip(run.journal.redact(output), OUTPUT_KEPT),
            seconds=round(time.monotonic() - began, 3),
        )
    )
    await publish_best(run)
    return attempt


@asynccontextmanager
async def _turn(lane: LiveLane) -> AsyncIterator[None]:
    """One scoring at a time among this machine's runs in the same folder. Waiting is free."""
    with (lane.run.folder.path.parent / f".scoring-{socket.gethostname()}.lock").open("ab") as file:
        with lane.clock.paused():
            while not try_lock(file.fileno(), fcntl.LOCK_EX):
                await asyncio.sleep(0.05)
        yield


async def score_if_changed(lane: LiveLane, snapshot: e.SnapshotTaken) -> e.Scored | None:
    """The attempt that measures this snapshot: an earlier one, if nothing has changed since."""
    spec = lane.run.task.visible_score
    if spec is None:
        return None
    earlier = await _standing(lane, snapshot, lane.run.state.attempts)
    return earlier or await score(lane, snapshot, "supervisor")


async def _standing(
    lane: LiveLane, snapshot: e.SnapshotTaken, attempts: list[e.Scored]
) -> e.Scored | None:
    spec = lane.run.task.score
    assert spec
    tree = await graded_tree(lane.run, spec, snapshot.tree)
    earlier = next((a for a in reversed(attempts) if a.tree == tree), None)
    return earlier if earlier and lane.state.still_holds(earlier, spec) else None


async def score_the_end(lane: LiveLane) -> None:
    """An unseen score is of the final state alone. Only an oracle could pick among several."""
    state, spec = lane.run.state, lane.run.task.score
    if spec and not spec.visible:
        snapshot = await lane.snapshot()
        if not await _standing(lane, snapshot, [a for a in state.attempts[-1:] if a.by == "final"]):
            await score(lane, snapshot, "final")


async def confirm_best(lane: LiveLane) -> None:
    """Score the winner again, unseen by any agent: the best of many noisy scores is partly luck."""
    state, spec = lane.run.state, lane.run.task.score
    while spec and state.best and len(state.confirmations) < spec.confirm:
        await score(lane, state.snapshots[state.best.snapshot], "confirm")


async def publish_best(run: Run) -> None:
    folder = run.folder
    marker, fresh, stale = (folder.inner / name for name in ("best", "best-new", "best-old"))

    def publish() -> None:
        best = run.state.best
        if not best or (
            folder.best.is_dir() and marker.exists() and marker.read_text() == best.tree
        ):
            return
        remove(fresh)
        remove(stale)
        check_out(run.store, best.tree, fresh)
        if folder.best.exists():
            folder.best.rename(stale)
        fresh.rename(folder.best)
        write_whole(marker, best.tree.encode())
        remove(stale)

    await run.with_store(publish)
