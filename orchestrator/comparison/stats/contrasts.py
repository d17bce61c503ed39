"""Each arm against the control, from nothing but the runs' values."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

from orchestrator.comparison.stats import intervals, permutation
from orchestrator.comparison.stats.intervals import ALPHA, Estimate
from orchestrator.comparison.stats.method import Method
from orchestrator.comparison.stats.permutation import Stratum

Measure = Literal["minimize", "maximize", "success"]
Finding = Literal["better", "worse", "cannot_tell"]
Values = Sequence[float | None]  # None for a run that never got a valid score

_MOSTLY = 2 / 3


@dataclass(frozen=True)
class Sample:
    """The results of the runs that had one task and one start."""

    task: str
    measure: Measure
    arms: Mapping[str, Values]

    def stratum(self, arm: str, control: str) -> Stratum:
        sign = -1 if self.measure == "minimize" else 1
        ours, theirs = (
            [-math.inf if value is None else sign * _rounded(value) for value in self.arms[name]]
            for name in (arm, control)
        )
        return Stratum(ours, theirs)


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


def arm_mean(samples: Sequence[Sample], arm: str) -> Estimate | None:
    """An arm's mean or success rate on one task. A run with no score leaves it unknown.

    Starts differ, so one at which some arm has no run yet is left out for all of them.
    """
    begun = {name for sample in samples for name, values in sample.arms.items() if values}
    strata = _known([sample.arms[arm] for sample in _with_runs_of(samples, arm, *begun)])
    if not strata:
        return None
    return intervals.rate(strata) if samples[0].measure == "success" else intervals.mean(strata)


def difference(samples: Sequence[Sample], arm: str, control: str) -> Estimate | None:
    """None across tasks, whose scores have no unit in common, and where a run has no score."""
    shared = _with_runs_of(samples, arm, control)
    ours, theirs = (_known([sample.arms[name] for sample in shared]) for name in (arm, control))
    if not ours or not theirs:
        return None
    if all(sample.measure == "success" for sample in samples):
        return intervals.rate_difference(ours, theirs)
    is_one_task = len({sample.task for sample in samples}) == 1
    return intervals.mean_difference(ours, theirs) if is_one_task else None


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
    groups: Sequence[Sequence[Sample]], arms: Sequence[str], control: str, method: Method = "means"
) -> list[list[Contrast]]:
    """For each group of samples, each arm's contrast. All are one family for Holm's correction."""
    tests = len(groups) * len(arms)
    found = [_contrast(group, arm, control, tests, method) for group in groups for arm in arms]
    adjusted = permutation.holm(
        [1.0 if contrast.p is None else contrast.p for contrast, _ in found]
    )
    decided = [_decided(*each, p) for each, p in zip(found, adjusted, strict=True)]
    return [decided[n : n + len(arms)] for n in range(0, tests, len(arms))]


def _contrast(
    samples: Sequence[Sample], arm: str, control: str, tests: int, method: Method
) -> tuple[Contrast, float]:
    """Before any correction, and with the arm's lead."""
    strata = [sample.stratum(arm, control) for sample in _with_runs_of(samples, arm, control)]
    if not strata:
        return Contrast(arm), 0
    gap = difference(samples, arm, control)
    by_means = gap is not None and method == "means"
    if not by_means:
        strata = [stratum.ranked() for stratum in strata]
    contrast = Contrast(
        arm,
        difference=gap,
        test="means" if by_means else "ranks",
        p=permutation.p_value(strata),
        chance_to_win=permutation.chance_to_win(strata),
        all_tied=all(len(set(stratum.both)) == 1 for stratum in strata),
        repeats_needed=permutation.repeats_needed(strata, tests),
    )
    return contrast, permutation.lead(strata)


def _decided(contrast: Contrast, lead: float, p_holm: float) -> Contrast:
    if contrast.p is None:
        return contrast
    if p_holm > ALPHA:
        return replace(contrast, p_holm=p_holm)
    finding: Finding = "better" if lead > 0 else "worse"
    return replace(contrast, p_holm=p_holm, finding=finding, repeats_needed=None)


def _with_runs_of(samples: Sequence[Sample], *arms: str) -> list[Sample]:
    return [sample for sample in samples if all(sample.arms[arm] for arm in arms)]


def _rounded(value: float) -> float:
    """So that 0.1 + 0.2 does not beat 0.3."""
    return float(f"{value:.14g}")


def _known(strata: Sequence[Values]) -> list[list[float]] | None:
    if any(None in values for values in strata):
        return None
    return [[value for value in values if value is not None] for values in strata]
