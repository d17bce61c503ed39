"""Measures snapshots, and keeps best/ equal to the best of them."""

import asyncio
import fcntl
import socket
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from msgspec.structs import replace

from orchestrator.errors import OrchestrateError
from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.supervisor.checks.parse_score.fields import SEVERAL_NUMBERS
from orchestrator.supervisor.checks.parse_score.read import (
    Reading,
    read_files,
    read_score,
    read_text,
)
from orchestrator.supervisor.checks.runner import OUTPUT_KEPT, CheckRunner
from orchestrator.supervisor.checks.score_files import CheckResult
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.files import try_lock
from orchestrator.support.text import clip, one_line
from orchestrator.task.sections.checks import Score


class Scorer:
    """Runs the task's scorer on a lane's snapshots, and journals each attempt."""

    def __init__(self, log: LaneLog, checks: CheckRunner, snapshots: Snapshots) -> None:
        self._log = log
        self._checks = checks
        self._snapshots = snapshots

    async def score(
        self,
        snapshot: e.SnapshotTaken,
        by: e.Scorer,
        description: str = "",
        occasion: e.Occasion | None = None,
        rescores: e.Scored | None = None,
    ) -> e.Scored:
        """Score a snapshot. If any repeat fails, the attempt has."""
        spec = self._log.task.score
        began = time.monotonic()
        assert spec
        self._log.record(e.Busy("scoring"))
        tree = await self._checks.graded_tree(spec, snapshot.tree)
        reading = Reading(error=await self._checks.tampered_with(spec, snapshot.tree, tree))
        repeats = 1 if by in ("confirm", "confirm_baseline") else spec.repeats
        values: list[float] = []
        output = ""
        while reading.error is None and len(values) < repeats:
            async with self._scoring_lock() if spec.exclusive else nullcontext():
                result = await self._checks.run(spec, tree)
            reading = _read(
                result, spec, _first_source(self._log.run_state, spec) or reading.source
            )
            output = result.outcome.text
            values += [] if reading.value is None else [reading.value]
        source = reading.source
        attempt = self._log.record(
            e.Scored(
                by=by,
                snapshot=snapshot.number,
                tree=tree,
                description=description,
                value=None if reading.error else statistics.median(values),
                error=reading.error,
                values=tuple(values),
                metrics=reading.metrics,
                output=clip(self._log.journal.redact(output), OUTPUT_KEPT),
                seconds=round(time.monotonic() - began, 3),
                source=replace(source, text=self._log.journal.redact(source.text))
                if source
                else None,
                occasion=occasion if self._log.on_equal_terms else None,
                rescores=rescores.seq if rescores else None,
                instance=rescores.instance if rescores else None,
            )
        )
        if by != "agent":  # which gets its answer first
            await self.publish_best()
        return attempt

    @asynccontextmanager
    async def _scoring_lock(self) -> AsyncIterator[None]:
        """One scoring at a time among this machine's runs in the same folder. Waiting is free."""
        path = self._log.folder.path.parent / f".scoring-{socket.gethostname()}.lock"
        with path.open("ab") as file:
            if not try_lock(file.fileno(), fcntl.LOCK_EX):
                async with self._log.journal.off_the_clock(self._log.number):
                    while not try_lock(file.fileno(), fcntl.LOCK_EX):
                        await asyncio.sleep(0.05)
            yield

    async def score_if_changed(
        self, snapshot: e.SnapshotTaken, occasion: e.Occasion | None = None
    ) -> e.Scored | None:
        """The attempt that measures this snapshot: an earlier one, if nothing has changed since."""
        spec = self._log.task.visible_score
        if spec is None:
            return None
        attempts = self._log.run_state.attempts
        if occasion != "strategy":  # the strategy may have kept these files for a lucky score
            attempts = [attempt for attempt in attempts if attempt.occasion != "strategy"]
        earlier = await self.same_files(snapshot, attempts)
        if earlier and self._log.state.is_check_current(earlier, spec):
            return earlier
        return await self.score(snapshot, "supervisor", occasion=occasion)

    async def same_files(
        self, snapshot: e.SnapshotTaken, attempts: list[e.Scored]
    ) -> e.Scored | None:
        """The latest of these attempts that measured the same files, if one did."""
        spec = self._log.task.score
        assert spec
        tree = await self._checks.graded_tree(spec, snapshot.tree)
        if earlier := next((a for a in reversed(attempts) if a.tree == tree), None):
            return earlier
        # Files that `score --restore` has put back have new dates, and so another tree.
        best = self._log.state.best
        is_stored = best and best in attempts and best.tree == self._log.state.best_tree
        return (
            best
            if best and is_stored and not await self._snapshots.changes(best.tree, tree)
            else None
        )

    async def score_final(self, snapshot: e.SnapshotTaken) -> None:
        """An unseen score is of the final state alone. Only an oracle could pick among several."""
        spec = self._log.task.score
        assert spec
        latest = [attempt for attempt in self._log.run_state.attempts[-1:] if attempt.by == "final"]
        earlier = await self.same_files(snapshot, latest)
        if not (earlier and self._log.state.is_check_current(earlier, spec)):
            await self.score(snapshot, "final")
        attempts = self._log.run_state.attempts
        if attempts[-1].error == SEVERAL_NUMBERS and all(a.value is None for a in attempts):
            # The task is at fault, and there was no baseline to show that.
            found = ", ".join(f"{key} = {value}" for key, value in attempts[-1].metrics.items())
            raise OrchestrateError(
                f"The final grading gave several numbers ({one_line(found, 300)}), and none is "
                "known to be the score. Name its key in the next run, with --set score.metric=NAME."
            )

    async def confirm_best(self) -> None:
        """Score the baseline and the winner again, since the best of noisy scores is partly luck.

        They take turns, so that a machine that warms up or gets busy affects both alike.
        """
        state = self._log.run_state
        spec = state.task.score
        best = state.best
        if not (spec and best):
            return
        baseline = state.baseline
        for turn in range(spec.confirm):
            is_due = len(state.baseline_confirmations) <= turn
            if is_due and baseline and baseline is not best and not baseline.error:
                await self.score(state.snapshots[baseline.snapshot], "confirm_baseline")
            if len(state.confirmations) <= turn:
                await self.score(state.snapshots[best.snapshot], "confirm")

    async def publish_best(self) -> None:
        await self._snapshots.publish_best(self._log.run_state)


def _read(result: CheckResult, spec: Score, first: e.ScoreSource | None) -> Reading:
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
