"""When a comparison looks at its results, and how clear they must be at each look.

The boundary is Wang and Tsiatis's: strict at the first looks, and near the usual one at the last.
It holds false alarms to ALPHA over all looks, whether or not the stop for futility is obeyed.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import integrate, optimize, special

from orchestrator.comparison.stats.intervals import ALPHA, POWER
from orchestrator.comparison.stats.ranks import FEWEST_RUNS

_SHAPE = 0.25  # 0 is O'Brien and Fleming's boundary, and 0.5 is Pocock's
_FUTILE = 0.2  # stop when even a real lead has a smaller chance than this of being found in time
_FAR = 6.0  # luck passes a boundary this far out about once in a hundred million times
_WIDEST_SPACING = 0.7  # of the nodes of an integral, where one round's step is 1


@dataclass(frozen=True)
class ComparisonDesign:
    """The size of a comparison, and whether it may stop before its last round."""

    repeats: int  # at most
    strata: int = 1
    tests: int = 1  # one for each arm but the control
    stops_early: bool = False
    is_paired: bool = False

    @property
    def looks(self) -> range:
        """The rounds after which it may stop."""
        first = math.ceil(FEWEST_RUNS / self.strata) if self.stops_early else self.repeats
        return range(min(first, self.repeats), self.repeats + 1)

    def critical_z(self, rounds: int, tests: int) -> float:
        """The z that is a finding after this many rounds, if `tests` share the false alarms."""
        return _last_boundary(self.looks, ALPHA / tests) * _strictness(rounds, self.repeats)

    def futile_z(self, rounds: int) -> float:
        """Below this z, the lead that the design is made for would probably not show in time."""
        last = self.critical_z(self.repeats, self.tests)
        left = 1 - rounds / self.repeats
        expected_gain = (last + float(special.ndtri(POWER))) * left
        needed = last - expected_gain + float(special.ndtri(_FUTILE)) * math.sqrt(left)
        return needed / math.sqrt(1 - left)

    def corrected_p(self, z: float, rounds: int, tests: int) -> float:
        """The chance that luck gives as clear a result at some look, in one of `tests`."""
        last_boundary = min(z / _strictness(rounds, self.repeats), _FAR)
        return min(1.0, tests * _crossing(self.looks, last_boundary))


def _strictness(rounds: int, repeats: int) -> float:
    return math.pow(rounds / repeats, _SHAPE - 0.5)


@lru_cache
def _last_boundary(looks: range, alpha: float) -> float:
    return float(optimize.brentq(lambda last: _crossing(looks, last) - alpha, 1, _FAR))


def _crossing(looks: range, last_boundary: float) -> float:
    """The chance that a random walk passes the boundary at some look (Armitage's recursion)."""
    places = np.zeros(1)
    weights = np.ones(1)  # the chance of being near each place, with no crossing so far
    count = 2 * max(50, math.ceil(last_boundary * math.sqrt(looks[-1]) / _WIDEST_SPACING)) + 1
    simpson = integrate.simpson(np.eye(count))
    crossed = 0.0
    for before, rounds in zip([0, *looks], looks, strict=False):
        step = math.sqrt(rounds - before)
        bound = last_boundary * _strictness(rounds, looks[-1]) * math.sqrt(rounds)
        crossed += 2 * float(weights @ special.ndtr((places - bound) / step))
        nodes, spacing = np.linspace(-bound, bound, count, retstep=True)
        kernel = np.exp(-(((nodes[:, None] - places) / step) ** 2) / 2)
        weights = kernel @ weights / (step * math.sqrt(2 * math.pi)) * simpson * spacing
        places = nodes
    return crossed
