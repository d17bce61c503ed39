"""Means, success rates and their differences, with 95% intervals.

A stratum holds runs that began alike. Each stratum has the same weight, whatever its size.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy import stats

ALPHA = 0.05  # the accepted chance of a false finding
POWER = 0.8  # the chance with which a lead must be found, to be called likely to be found

Strata = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Estimate:
    """The bounds are None where the runs show no spread: that is ignorance, not certainty."""

    value: float
    low: float | None = None
    high: float | None = None


def average(values: Iterable[float]) -> float:
    """Exact, so that no sum of huge scores overflows."""
    return float(statistics.mean(values))


def mean(strata: Strata) -> Estimate:
    """Student's interval."""
    if _is_replicated(strata):
        return _student(_over_strata(strata), strata, weight=1 / len(strata))
    return _of_means([average(runs) for runs in strata])


def mean_difference(arm: Strata, control: Strata) -> Estimate:
    """Welch's interval; or the paired one, where a stratum has a single run of an arm."""
    if _is_replicated([*arm, *control]):
        return _student(
            _over_strata(arm) - _over_strata(control), [*arm, *control], weight=1 / len(arm)
        )
    return _of_means([average(a) - average(c) for a, c in zip(arm, control, strict=True)])


def rate(strata: Strata) -> Estimate:
    """Clopper and Pearson's interval, for values that are 0 or 1."""
    share = _over_strata(strata)
    runs = len(strata) ** 2 / sum(1 / len(runs) for runs in strata)
    wins = share * runs
    losses = (1 - share) * runs
    low = stats.beta.ppf(ALPHA / 2, wins, losses + 1) if wins else 0
    high = stats.beta.ppf(1 - ALPHA / 2, wins + 1, losses) if losses else 1
    return Estimate(share, float(low), float(high))


def rate_difference(arm: Strata, control: Strata) -> Estimate:
    """Newcombe's way of joining two intervals."""
    ours = rate(arm)
    theirs = rate(control)
    (our_down, our_up) = _margins(ours)
    (their_down, their_up) = _margins(theirs)
    gap = ours.value - theirs.value
    return Estimate(gap, gap - math.hypot(our_down, their_up), gap + math.hypot(our_up, their_down))


def _margins(estimate: Estimate) -> tuple[float, float]:
    assert estimate.low is not None
    assert estimate.high is not None
    return estimate.value - estimate.low, estimate.high - estimate.value


def _over_strata(strata: Strata) -> float:
    return average(map(average, strata))


def _is_replicated(strata: Strata) -> bool:
    return all(len(runs) > 1 for runs in strata)


def _of_means(means: Sequence[float]) -> Estimate:
    return _student(average(means), [means], weight=1) if len(means) > 1 else Estimate(means[0])


def _student(centre: float, groups: Strata, weight: float) -> Estimate:
    """For a sum of the groups' means, each times `weight` or minus that."""
    errors = [weight * statistics.stdev(group) / math.sqrt(len(group)) for group in groups]
    error = math.hypot(*errors)
    if not error:
        return Estimate(centre)
    freedom = 1 / sum((e / error) ** 4 / (len(g) - 1) for e, g in zip(errors, groups, strict=True))
    margin = float(stats.t.ppf(1 - ALPHA / 2, freedom)) * error
    low = centre - margin
    high = centre + margin
    return Estimate(centre, low, high) if math.isfinite(high - low) else Estimate(centre)
