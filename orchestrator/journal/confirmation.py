"""What `score.confirm` found: the repeated scores of the best and the baseline, and a verdict."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.journal.state.run import RunState
from orchestrator.support.units import format_score

# Student's t at 95%, one-sided, by degrees of freedom. The last serves for any more.
_CRITICAL_T = (6.31, 2.92, 2.35, 2.13, 2.02, 1.94, 1.89, 1.86, 1.83, 1.81, 1.80, 1.78)


@dataclass(frozen=True)
class Confirmation:
    """The scores that were measured again at the end of a run. A failed one is None."""

    best: list[float | None]
    baseline: list[float | None]
    gain_stands: bool | None  # None if there is no gain to test, or too few scores to tell

    @property
    def verdict(self) -> str | None:
        """In a sentence, unless there was no baseline to compare with."""
        if not self.baseline:
            return None
        if None in self.best:
            return "The gain does not stand, because the best failed when it was measured again."
        if self.gain_stands is None:
            return "There are too few scores to tell the gain from noise. Set score.confirm: 3."
        if self.gain_stands:
            return "The gain stands."
        return "The gain does not stand: measured again, it is too small to tell from noise."


def describe_scores(scores: Sequence[float | None]) -> str:
    """The median and the spread, as in "0.077 (3 scorings, from 0.07 to 0.09)"."""
    values = _succeeded(scores)
    if not values:
        return "failed"
    spread = "1 scoring"
    if len(values) > 1:
        lowest = format_score(min(values))
        spread = f"{len(values)} scorings, from {lowest} to {format_score(max(values))}"
    if failed := len(scores) - len(values):
        spread += f"; {failed} more failed"
    return f"{format_score(statistics.median(values))} ({spread})"


def confirmation_of(state: RunState) -> Confirmation | None:
    if not state.confirmations:
        return None
    best = [attempt.value for attempt in state.confirmations]
    baseline = [attempt.value for attempt in state.baseline_confirmations]
    return Confirmation(best, baseline, _gain_stands(state, best, baseline) if baseline else None)


def _succeeded(scores: Sequence[float | None]) -> list[float]:
    return [score for score in scores if score is not None]


def _gain_stands(
    state: RunState, best: Sequence[float | None], baseline: Sequence[float | None]
) -> bool | None:
    """Only the repeats count: the best was chosen for its first score, which is partly luck."""
    score = state.task.score
    assert score
    assert state.best
    assert state.baseline
    if None in best or state.best_has_baseline_files:
        return False
    after = _succeeded(best)
    before = _succeeded(baseline)
    if not before:
        return None
    if not score.is_new_best(statistics.median(after), statistics.median(before)):
        return False
    if len(after) == len(before) == 1:
        is_exact = after[0] == state.best.value and before[0] == state.baseline.value
        return True if is_exact else None
    is_better = score.beats(statistics.mean(after), statistics.mean(before))
    return is_better and _means_differ(after, before)


def _means_differ(first: Sequence[float], second: Sequence[float]) -> bool:
    """Student's t-test for two samples."""
    freedom = len(first) + len(second) - 2
    deviations = [statistics.pstdev(sample) * math.sqrt(len(sample)) for sample in (first, second)]
    error = math.hypot(*deviations) * math.sqrt((1 / len(first) + 1 / len(second)) / freedom)
    critical = _CRITICAL_T[min(freedom, len(_CRITICAL_T)) - 1]
    return abs(statistics.mean(first) - statistics.mean(second)) > critical * error
