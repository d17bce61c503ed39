"""Each arm against the control, from nothing but the runs' values."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal

from orchestrator.comparison.stats import intervals, permutation, ranks
from orchestrator.comparison.stats.intervals import ALPHA, Estimate
from orchestrator.comparison.stats.stratum import Stratum, chance_to_win

# A comparison keeps the method that it began with.
# "means" is the first release's: a test of the means of each run's best over all its scorings.
# "ranks" is a test of ranks, of each run's best over the scorings that every arm has alike.
Method = Literal["means", "ranks"]
Measure = Literal["minimize", "maximize", "success"]
Finding = Literal["better", "worse", "cannot_tell"]
StopReason = Literal["winner", "futility", "max_repeats"]
Values = Sequence[float | None]  # None for a run that never got a valid score

_MOSTLY = 2 / 3


@dataclass(frozen=True)
class Sample:
    """The results of the runs that had one task and one start."""

    task: str
    measure: Measure
    arms: Mapping[str, Values]
    repeats: Mapping[str, Sequence[int]] = field(default_factory=dict)  # the round of each value
    is_paired: bool = False  # the runs of one round had a shared start

    def up_to(self, rounds: int) -> "Sample":
        return self._within(self.arms, range(rounds + 1))

    def matched(self, arm: str, control: str) -> "Sample":
        """If it is paired, only these arms' whole pairs, in the same order."""
        if not self.is_paired:
            return self
        return self._within((arm, control), set(self.repeats[arm]) & set(self.repeats[control]))

    def _within(self, arms: Iterable[str], rounds: Container[int]) -> "Sample":
        values = {}
        repeats = {}
        for arm in arms:
            by_round = dict(zip(self.repeats[arm], self.arms[arm], strict=True))
            repeats[arm] = sorted(n for n in by_round if n in rounds)
            values[arm] = [by_round[n] for n in repeats[arm]]
        return Sample(self.task, self.measure, values, repeats, self.is_paired)

    def stratum(self, arm: str, control: str) -> Stratum:
        sign = -1 if self.measure == "minimize" else 1
        ours, theirs = (
            [-math.inf if value is None else sign * _rounded(value) for value in self.arms[name]]
            for name in (arm, control)
        )
        return Stratum(ours, theirs, self.is_paired)


@dataclass(frozen=True)
class PairCounts:
    """How an arm's runs did against the control's from the same shared start."""

    won: int
    lost: int
    tied: int


@dataclass(frozen=True)
class Contrast:
    """One arm against the control: the difference, and how likely it is to be chance."""

    arm: str
    finding: Finding = "cannot_tell"
    difference: Estimate | None = None  # arm minus control, in the score's units
    test: Literal["means", "ranks"] | None = None
    p: float | None = None
    p_holm: float | None = None
    chance_to_win: float | None = None
    all_tied: bool = False
    repeats_needed: int | None = None
    # The first release's method has none of the rest.
    effect: Estimate | None = None  # the chance to win, with its interval
    normalised: Estimate | None = None  # the lead over several tasks, each scaled from 0 to 1
    tasks_disagree: bool = False
    pairs: PairCounts | None = None
    repeats: int | None = None  # that it rests on, in a comparison that may stop early
    stopped: StopReason | None = None


def arm_mean(samples: Sequence[Sample], arm: str) -> Estimate | None:
    """An arm's mean or success rate on one task. A run with no score leaves it unknown.

    Starts differ, so one at which some arm has no run yet is left out for all of them.
    """
    begun = {name for sample in samples for name, values in sample.arms.items() if values}
    strata = _known([sample.arms[arm] for sample in _with_runs_of(samples, arm, *begun)])
    if not strata:
        return None
    return intervals.rate(strata) if samples[0].measure == "success" else intervals.mean(strata)


def arm_median(samples: Sequence[Sample], arm: str) -> float | None:
    """Of an arm's scores on one task. A run with no score is the worst, so a few do no harm."""
    worst = math.inf if samples[0].measure == "minimize" else -math.inf
    values = [worst if value is None else value for sample in samples for value in sample.arms[arm]]
    if not values or samples[0].measure == "success":
        return None
    middle = statistics.median_low(values) / 2 + statistics.median_high(values) / 2
    return middle if math.isfinite(middle) else None


def difference(samples: Sequence[Sample], arm: str, control: str) -> Estimate | None:
    """None across tasks, whose scores have no unit in common, and where a run has no score."""
    shared = _comparable(samples, arm, control)
    ours, theirs = (_known([sample.arms[name] for sample in shared]) for name in (arm, control))
    if not ours or not theirs:
        return None
    if all(sample.measure == "success" for sample in samples):
        return intervals.rate_difference(ours, theirs)
    is_one_task = len({sample.task for sample in samples}) == 1
    return _mean_difference(ours, theirs, shared[0].is_paired) if is_one_task else None


def _mean_difference(ours: intervals.Strata, theirs: intervals.Strata, is_paired: bool) -> Estimate:
    if not is_paired:
        return intervals.mean_difference(ours, theirs)
    by_stratum = (zip(*arms, strict=True) for arms in zip(ours, theirs, strict=True))
    return intervals.mean([[a - c for a, c in pairs] for pairs in by_stratum])


def strata_of(samples: Sequence[Sample], arm: str, control: str) -> list[Stratum]:
    """Of the samples in which both arms have a run."""
    return [sample.stratum(arm, control) for sample in _comparable(samples, arm, control)]


def mostly_tied(samples: Sequence[Sample]) -> bool:
    """Whether one task's scores, of any arm or of all together, are too alike for an interval.

    All together, since a paired design may have but one run of an arm at each start.
    """
    if samples[0].measure == "success":  # its intervals are made for ties
        return False
    each = [[sample.arms[arm] for sample in samples] for arm in samples[0].arms]
    together = [list(chain(*sample.arms.values())) for sample in samples]
    return _mostly_tied(together) or any(map(_mostly_tied, each))


def _mostly_tied(strata: Sequence[Values]) -> bool:
    commonest = (max(Counter(values).values(), default=0) for values in strata)
    tied = sum(count for count in commonest if count > 1)
    return tied > max(_MOSTLY * sum(map(len, strata)), 2)


def compare_two(samples: Sequence[Sample], arm: str, other: str, method: Method) -> Contrast:
    """`arm` against any other arm, by a plan's method, with no correction for further tests."""
    return contrasts([samples], [arm], other, method)[0][0]


def contrasts(
    groups: Sequence[Sequence[Sample]], arms: Sequence[str], control: str, method: Method
) -> list[list[Contrast]]:
    """For each group of samples, each arm's contrast. All are one family for Holm's correction."""
    tests = len(groups) * len(arms)
    found = [_contrast(group, arm, control, tests, method) for group in groups for arm in arms]
    adjusted = holm([1.0 if contrast.p is None else contrast.p for contrast, _ in found])
    decided = [with_finding(*each, p) for each, p in zip(found, adjusted, strict=True)]
    return [decided[n : n + len(arms)] for n in range(0, tests, len(arms))]


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, of all these tests together, a false finding has the chance of one."""
    adjusted = [1.0] * len(p_values)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, (len(p_values) - rank) * p_values[index]))
    return adjusted


def _contrast(
    samples: Sequence[Sample], arm: str, control: str, tests: int, method: Method
) -> tuple[Contrast, float]:
    """Before any correction, and with the arm's lead."""
    strata = strata_of(samples, arm, control)
    if not strata:
        return Contrast(arm), 0
    gap = difference(samples, arm, control)
    by_means = gap is not None and method == "means"
    tested = strata if by_means else [stratum.ranked() for stratum in strata]
    contrast = Contrast(
        arm,
        difference=gap,
        test="means" if by_means else "ranks",
        chance_to_win=chance_to_win(tested),
        all_tied=all(len(set(stratum.both)) == 1 for stratum in tested),
        repeats_needed=permutation.repeats_needed(tested, tests),
    )
    if method == "means":
        return replace(contrast, p=permutation.p_value(tested)), permutation.lead(tested)
    test = ranks.rank_test(strata)
    if needed := contrast.repeats_needed:
        fewest = math.ceil(ranks.FEWEST_RUNS / len(strata))
        contrast = replace(contrast, repeats_needed=max(needed, fewest))
    contrast = replace(contrast, p=test.p, effect=test.interval(), pairs=_pairs(strata))
    return _with_tasks(contrast, samples, control), test.chance - 0.5


def _pairs(strata: Sequence[Stratum]) -> PairCounts | None:
    if not strata[0].is_paired:
        return None
    signs = Counter(
        (a > c) - (a < c) for s in strata for a, c in zip(s.arm, s.control, strict=True)
    )
    return PairCounts(won=signs[1], lost=signs[-1], tied=signs[0])


def _with_tasks(contrast: Contrast, samples: Sequence[Sample], control: str) -> Contrast:
    """With what can be said only of several tasks."""
    by_task = defaultdict[str, list[Stratum]](list)
    for sample in _comparable(samples, contrast.arm, control):
        by_task[sample.task].append(sample.stratum(contrast.arm, control))
    if len(by_task) < 2:
        return contrast
    scaled = [_from_0_to_1(stratum) for strata in by_task.values() for stratum in strata]
    ours = [stratum.arm for stratum in scaled]
    theirs = [stratum.control for stratum in scaled]
    return replace(
        contrast,
        normalised=_mean_difference(ours, theirs, samples[0].is_paired),
        tasks_disagree=ranks.disagree([ranks.rank_test(strata) for strata in by_task.values()]),
    )


def _from_0_to_1(stratum: Stratum) -> Stratum:
    """The best run becomes 1, and the worst 0, as does one with no score."""
    halves = [value / 2 for value in stratum.both]  # so that no range of huge scores overflows
    worst = min(filter(math.isfinite, halves), default=0)
    span = max(halves) - worst
    if span > 0:
        return stratum.with_values([max(value - worst, 0) / span for value in halves])
    return stratum.with_values([float(math.isfinite(value)) for value in halves])


def with_finding(contrast: Contrast, lead: float, p_holm: float) -> Contrast:
    if contrast.p is None:
        return contrast
    if p_holm > ALPHA:
        return replace(contrast, p_holm=p_holm)
    finding: Finding = "better" if lead > 0 else "worse"
    return replace(contrast, p_holm=p_holm, finding=finding, repeats_needed=None)


def _comparable(samples: Sequence[Sample], arm: str, control: str) -> list[Sample]:
    return _with_runs_of([sample.matched(arm, control) for sample in samples], arm, control)


def _with_runs_of(samples: Sequence[Sample], *arms: str) -> list[Sample]:
    return [sample for sample in samples if all(sample.arms[arm] for arm in arms)]


def _rounded(value: float) -> float:
    """So that 0.1 + 0.2 does not beat 0.3."""
    return float(f"{value:.14g}")


def _known(strata: Sequence[Values]) -> list[list[float]] | None:
    if any(None in values for values in strata):
        return None
    return [[value for value in values if value is not None] for values in strata]
