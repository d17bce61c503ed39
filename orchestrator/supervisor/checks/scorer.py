"""Measures snapshots, and keeps best/ equal to the best of them."""

import asyncio
import fcntl
import socket
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from msgspec.structs import replace

from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots.trees import check_out
from orchestrator.supervisor.checks.parse_score.read import (
    Reading,
    read_files,
    read_score,
    read_text,
)
from orchestrator.supervisor.checks.runner import graded_tree, run_scorer, tampered_with
from orchestrator.supervisor.checks.score_files import ScorerResult
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.files import remove, try_lock, write_whole
from orchestrator.support.text import clip
from orchestrator.task.sections.checks import Score

OUTPUT_KEPT = 3000


async def score(
    lane: Lane, snapshot: e.SnapshotTaken, by: e.Scorer, description: str = ""
) -> e.Scored:
    """Score a snapshot. If any repeat fails, the attempt has."""
    run = lane.run
    spec = run.task.score
    began = time.monotonic()
    assert spec
    lane.record(e.Busy("scoring"))
    tree = await graded_tree(run, spec, snapshot.tree)
    reading = Reading(error=await tampered_with(run, spec, snapshot.tree, tree))
    repeats = 1 if by in ("confirm", "confirm_baseline") else spec.repeats
    values: list[float] = []
    output = ""
    while reading.error is None and len(values) < repeats:
        async with _turn(lane) if spec.exclusive else nullcontext():
            result = await run_scorer(lane, spec, tree)
        reading = _read(result, spec, _first_source(run.state, spec) or reading.source)
        output = result.outcome.text
        values += [] if reading.value is None else [reading.value]
    source = reading.source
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
            source=replace(source, text=run.journal.redact(source.text)) if source else None,
        )
    )
    await publish_best(run)
    return attempt


def _read(result: ScorerResult, spec: Score, first: e.ScoreSource | None) -> Reading:
    if result.error:
        return Reading(error=result.error)
    if result.files:
        return read_files(result.files, spec, first)
    return read_score(result.outcome, spec, first)


def _first_source(state: RunState, spec: Score) -> e.ScoreSource | None:
    """Where the baseline was read from or, if it has no score, the first attempt that has one."""
    for attempt in state.attempts:
        if attempt.source:
            return attempt.source
        if attempt.value is not None:  # earlier releases stored the output, but no source
            again = read_text(attempt.output, spec)
            if again.value in attempt.values:
                return again.source
    return None


@asynccontextmanager
async def _turn(lane: Lane) -> AsyncIterator[None]:
    """One scoring at a time among this machine's runs in the same folder. Waiting is free."""
    with (lane.run.folder.path.parent / f".scoring-{socket.gethostname()}.lock").open("ab") as file:
        with lane.clock.paused():
            while not try_lock(file.fileno(), fcntl.LOCK_EX):
                await asyncio.sleep(0.05)
        yield


async def score_if_changed(lane: Lane, snapshot: e.SnapshotTaken) -> e.Scored | None:
    """The attempt that measures this snapshot: an earlier one, if nothing has changed since."""
    spec = lane.run.task.visible_score
    if spec is None:
        return None
    earlier = await _standing(lane, snapshot, lane.run.state.attempts)
    return earlier or await score(lane, snapshot, "supervisor")


async def _standing(
    lane: Lane, snapshot: e.SnapshotTaken, attempts: list[e.Scored]
) -> e.Scored | None:
    spec = lane.run.task.score
    assert spec
    tree = await graded_tree(lane.run, spec, snapshot.tree)
    earlier = next((a for a in reversed(attempts) if a.tree == tree), None)
    return earlier if earlier and lane.state.is_check_current(earlier, spec) else None


async def score_the_end(lane: Lane) -> None:
    """An unseen score is of the final state alone. Only an oracle could pick among several."""
    state = lane.run.state
    spec = lane.run.task.score
    if spec and not spec.visible:
        snapshot = await lane.snapshot()
        if not await _standing(lane, snapshot, [a for a in state.attempts[-1:] if a.by == "final"]):
            await score(lane, snapshot, "final")


async def confirm_best(lane: Lane) -> None:
    """Score the baseline and the winner again, unseen: the best of noisy scores is partly luck.

    They take turns, so that a machine that warms up or gets busy affects both alike.
    """
    state = lane.run.state
    spec = state.task.score
    best = state.best
    if not (spec and best):
        return
    baseline = state.baseline
    for turn in range(spec.confirm):
        is_due = len(state.baseline_confirmations) <= turn
        if is_due and baseline and baseline is not best and not baseline.error:
            await score(lane, state.snapshots[baseline.snapshot], "confirm_baseline")
        if len(state.confirmations) <= turn:
            await score(lane, state.snapshots[best.snapshot], "confirm")


async def publish_best(run: RunContext) -> None:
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
