"""A run's attempts, and which of them is the best."""

from dataclasses import dataclass, field

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import LaneState
from orchestrator.task.schema import Task


@dataclass
class Rescoring:
    """The scorings that follow a change to the task which can alter scores."""

    change: e.TaskChanged
    results: dict[int, e.Scored] = field(default_factory=dict)  # by the seq that each repeats


class ScoreState:
    """The part of `RunState` that follows scores.

    The baseline and every best were always measured under the same settings. After a change they
    stay as they were until all have been scored again, and are then replaced together.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self.lanes = {1: LaneState(1)}
        self.snapshots: dict[int, e.SnapshotTaken] = {}
        self.kept_trees: set[str] = set()
        self.attempts: list[e.Scored] = []
        self.gains: set[int] = set()  # the seqs of those that became their lane's best
        self.confirmations: list[e.Scored] = []  # of the present best
        self.baseline_confirmations: list[e.Scored] = []  # measured in turn with those
        self.baseline: e.Scored | None = None
        self.best: e.Scored | None = None  # the run's result
        self.best_of_all: e.Scored | None = None  # also of the scorings that do not count
        self.rescoring: Rescoring | None = None  # the one under way
        self.former_bests: list[e.Scored] = []  # each change gives them another chance
        self.scores_since = 0  # the seq before which scores were measured under other settings

    @property
    def comparable_attempts(self) -> list[e.Scored]:
        """Those that were measured under the same settings as the best."""
        return [attempt for attempt in self.attempts if attempt.seq > self.scores_since]

    @property
    def to_rescore(self) -> list[e.Scored]:
        """The attempts that a change has scored again: the baseline, and then the oldest first."""
        own = [lane.best for lane in self.lanes.values() if not lane.closed]
        bests = [*self.former_bests, self.best, self.best_of_all, *own]
        # An unseen score is of the final state, which is scored again when the run ends.
        by_seq = {best.seq: best for best in bests if best and self.task.visible_score}
        ordered = [self.baseline, *(by_seq[seq] for seq in sorted(by_seq))]
        return [*{attempt.seq: attempt for attempt in ordered if attempt}.values()]

    def _apply_score(self, attempt: e.Scored) -> None:
        if attempt.by == "confirm_baseline":
            self.baseline_confirmations.append(attempt)
            return
        if attempt.by == "confirm":
            self.confirmations.append(attempt)
            return
        self.attempts.append(attempt)
        if attempt.rescores:
            assert self.rescoring
            self.rescoring.results[attempt.rescores] = attempt
            self._keep_files(attempt)
            return
        if attempt.by == "baseline":
            self.baseline = attempt
        if not self.task.visible_score:  # only the last word counts, and no lane hears of it
            if attempt.by == "final":
                self.best_of_all = None if attempt.error else attempt
                self._set_best(self.best_of_all)
                self._keep_files(attempt)
            return
        lane = self.lanes[attempt.lane]
        is_best = self._improves(attempt, lane.best)
        if (is_best and attempt.by != "baseline") or self._is_new_experiment(attempt):
            lane.streaks.count_progress()
        if is_best:
            lane.best = attempt
        # The supervisor may have scored the same files first, as it does at a checkpoint.
        is_same = lane.best and lane.best.by == "supervisor" and lane.best.tree == attempt.tree
        if is_best or is_same:
            self.gains.add(attempt.seq)
        if self._improves(attempt, self.best_of_all):
            self.best_of_all = attempt
        if attempt.occasion != "strategy" and self._improves(attempt, self.best):
            self._set_best(attempt)
        if is_best or attempt is self.best or attempt is self.best_of_all:
            self._keep_files(attempt)

    def _set_best(self, attempt: e.Scored | None) -> None:
        self.best = attempt
        self.confirmations = []
        self.baseline_confirmations = []

    def _is_new_experiment(self, attempt: e.Scored) -> bool:
        """The agent had other files scored, with another result: it is trying, if in vain."""
        if attempt.by != "agent" or len(self.attempts) < 2:
            return False
        before = self.attempts[-2]
        return attempt.tree != before.tree and attempt.value != before.value

    def _improves(self, attempt: e.Scored, best: e.Scored | None) -> bool:
        if self.task.score is None or attempt.value is None:
            return False
        if best is None or best.value is None:
            return True
        return self.task.score.is_new_best(attempt.value, best.value)

    def _keep_files(self, attempt: e.Scored) -> None:
        self.kept_trees |= {attempt.tree, self.snapshots[attempt.snapshot].tree}

    def _retry_failed_rescorings(self) -> None:
        if self.rescoring:
            results = self.rescoring.results.items()
            self.rescoring.results = {seq: again for seq, again in results if not again.error}

    def _finish_rescoring(self, finished: e.Rescored) -> None:
        assert self.rescoring
        results = self.rescoring.results
        again = [results[old.seq] for old in self.to_rescore if old.seq in results]
        bests = [old for old in (*self.former_bests, self.best, self.best_of_all) if old]
        candidates = again if self.task.visible_score else []
        best_of_all = self._best_among(candidates)
        for lane in self.lanes.values():
            own = results.get(lane.best.seq) if lane.best else None
            if lane.closed:
                lane.best = None
            elif lane.best is self.best_of_all:
                lane.best = best_of_all
            else:
                lane.best = own if own and not own.error else None
            if lane.instance:
                lane.instance.unread.append(finished)
        self.baseline = results.get(self.baseline.seq) if self.baseline else None
        self.best_of_all = best_of_all
        self._set_best(self._best_among([a for a in candidates if a.occasion != "strategy"]))
        former = {old.seq for old in bests}
        self.former_bests = [
            a
            for a in again
            if a.rescores in former and a is not self.baseline and a is not self.best
        ]
        self.scores_since = self.rescoring.change.seq
        self.rescoring = None

    def _best_among(self, attempts: list[e.Scored]) -> e.Scored | None:
        best = None
        for attempt in attempts:
            if self._improves(attempt, best):
                best = attempt
        return best
