"""The chance that a run of one arm beats a run of another, with its test and its interval.

This is Mann and Whitney's test, whose variance is too small when one arm's results spread more
than the other's. So Brunner and Munzel's variance is used wherever it is larger. SciPy has both
tests, but with no strata, pairs or interval, and the second fails when the arms do not overlap.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy import special

from orchestrator.comparison.stats.intervals import ALPHA, Estimate
from orchestrator.comparison.stats.stratum import Stratum

FEWEST_RUNS = 5  # of each arm; fewer cannot show how unequal the spreads are


@dataclass(frozen=True)
class RankTest:
    """How often the arm's runs won, and how far luck alone moves that figure."""

    chance: float  # a tie counts half
    variance: float  # of the chance, if neither arm is better
    correction: float  # for continuity: half of one win

    @property
    def z(self) -> float:
        """How far the chance is from even, on either side, in standard errors."""
        lead = abs(self.chance - 0.5) - self.correction
        return lead / math.sqrt(self.variance) if lead > 0 and self.variance else 0.0

    @property
    def p(self) -> float:
        return 2 * float(special.ndtr(-self.z))

    def interval(self, critical_z: float = float(special.ndtri(1 - ALPHA / 2))) -> Estimate:
        """Wilson's interval, which leaves out an even chance exactly when z passes `critical_z`."""
        if not self.variance:
            return Estimate(self.chance)
        weight = 4 * self.variance * critical_z**2

        def lower_bound(chance: float) -> float:
            chance = max(chance - self.correction, 0)
            margin = math.sqrt(weight * chance * (1 - chance) + weight**2 / 4)
            return max((chance + weight / 2 - margin) / (1 + weight), 0)

        return Estimate(self.chance, lower_bound(self.chance), 1 - lower_bound(1 - self.chance))


def rank_test(strata: Sequence[Stratum]) -> RankTest:
    """Runs meet only those of their own stratum, and each stratum has the same weight."""
    chances, shuffled, observed = zip(*map(_moments, strata), strict=True)
    variance = max(sum(shuffled), sum(observed)) / len(strata) ** 2
    runs = sum(min(len(stratum.arm), len(stratum.control)) for stratum in strata)
    if runs < FEWEST_RUNS:
        variance = max(variance, 0.25 / runs)  # the most that any spreads can give
    one_win = fmean([1 / (len(stratum.arm) * len(stratum.control)) for stratum in strata])
    return RankTest(fmean(chances), variance, one_win / len(strata) / 2)


def disagree(tests: Sequence[RankTest]) -> bool:
    """Whether the chances differ by more than luck, by Cochran's Q."""
    tests = [test for test in tests if test.variance]
    if len(tests) < 2:
        return False
    centre = fmean([test.chance for test in tests], [1 / test.variance for test in tests])
    q = sum((test.chance - centre) ** 2 / test.variance for test in tests)
    return float(special.chdtrc(len(tests) - 1, q)) <= ALPHA


def _moments(stratum: Stratum) -> tuple[float, float, float]:
    """The chance, its variance if runs swapped arms at random, and its variance as observed."""
    ours = _shares_beaten(stratum.arm, stratum.control)
    theirs = _shares_beaten(stratum.control, stratum.arm)
    ranks = _shares_beaten(stratum.both, stratum.both)
    chance = fmean(ours)
    if stratum.is_paired:  # only the two runs of a pair can swap
        pairs = len(ours)
        shuffled = sum((ranks[n] - ranks[pairs + n]) ** 2 for n in range(pairs)) / pairs**2
        observed = _variance_of_mean([a - c for a, c in zip(ours, theirs, strict=True)])
    else:
        shuffled = _variance_of_mean(ranks) * len(ranks) ** 2 / (len(ours) * len(theirs))
        observed = _variance_of_mean(ours) + _variance_of_mean(theirs)
    # A chance near 0 or 1 varies less than an even one, and it is an even one that is tested.
    return chance, shuffled, observed / (4 * chance * (1 - chance)) if observed else 0.0


def _shares_beaten(values: Sequence[float], others: Sequence[float]) -> list[float]:
    """For each value, the share of the others that it beats."""
    ordered = sorted(others)
    return [
        (bisect_left(ordered, value) + bisect_right(ordered, value)) / (2 * len(ordered))
        for value in values
    ]


def _variance_of_mean(values: Sequence[float]) -> float:
    if min(values) == max(values):
        return 0.0
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values)
