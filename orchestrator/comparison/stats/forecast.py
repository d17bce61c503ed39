"""What a design can find and how many rounds it will take, before any run is made.

Scores are taken to be normal, with equal spreads, and a shared start to make them no more alike.
The rank test is approximated by its mean and variance, so that a forecast takes moments.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from orchestrator.comparison.stats.design import ComparisonDesign
from orchestrator.comparison.stats.intervals import ALPHA, POWER
from orchestrator.comparison.stats.ranks import rank_test
from orchestrator.comparison.stats.stratum import Stratum
from orchestrator.task.sections.compare import MOST_REPEATS

_TRIALS = 4000
_HUGE_LEAD = 8.0  # standard deviations: the arms no longer overlap


@dataclass(frozen=True)
class DetectableLead:
    """The smallest true lead that a design finds 4 times in 5."""

    deviations: float  # standard deviations of a run's result
    chance_to_win: float


@lru_cache
def detectable(design: ComparisonDesign) -> DetectableLead | None:
    """None if there are too few runs to be likely to find any lead."""

    def spare_power(lead: float) -> float:
        found, _ = _trials(design, lead)
        return float(found.mean()) - POWER

    if smallest_p(design) > ALPHA or spare_power(_HUGE_LEAD) < 0:
        return None
    lead = float(optimize.brentq(spare_power, 0, _HUGE_LEAD, xtol=0.005))
    return DetectableLead(round(lead, 2), round(float(special.ndtr(lead / math.sqrt(2))), 3))


def chance_to_last(design: ComparisonDesign, lead: float) -> list[float]:
    """For 0, 1, 2... rounds, the chance that an arm with this lead is undecided after them."""
    _, rounds = _trials(design, lead)
    return [float(np.mean(rounds > done)) for done in range(design.repeats + 1)]


def smallest_p(design: ComparisonDesign) -> float:
    """What the clearest possible result of one arm would give, after every correction."""
    runs = design.repeats
    clearest = Stratum(range(runs, 2 * runs), range(runs), design.is_paired)
    return design.corrected_p(rank_test([clearest] * design.strata).z, runs, design.tests)


def fewest_repeats(design: ComparisonDesign) -> int:
    """With fewer, no result at all is a finding."""
    sizes = range(1, MOST_REPEATS)
    return next((n for n in sizes if smallest_p(replace(design, repeats=n)) <= ALPHA), MOST_REPEATS)


def _trials(design: ComparisonDesign, lead: float) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """For each of many imagined comparisons, whether it found a lead, and after how many rounds."""
    rounds = np.array(design.looks)
    steps = np.random.default_rng(0).normal(size=(_TRIALS, len(rounds)))
    luck = np.cumsum(steps * np.sqrt(np.diff(rounds, prepend=0)), axis=1) / np.sqrt(rounds)
    z = _z(design, lead, rounds, luck)
    found = z >= [design.critical_z(n, design.tests) for n in design.looks]
    futile = z < [design.futile_z(n) for n in design.looks]
    last_look = np.argmax(found | futile, axis=1)  # at the last round, one of the two holds
    return found[np.arange(_TRIALS), last_look], rounds[last_look]


def _z(
    design: ComparisonDesign, lead: float, runs: NDArray[np.int64], luck: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The rank test's z after each number of runs, given the luck in standard errors."""
    height = lead / math.sqrt(2)
    chance = special.ndtr(height)
    beats_two = chance - 2 * special.owens_t(height, 1 / math.sqrt(3))
    variance = (chance * (1 - chance) + 2 * (runs - 1) * (beats_two - chance**2)) / runs**2
    seen = np.minimum(np.abs(chance - 0.5 + luck * np.sqrt(variance / design.strata)), 0.5)
    shuffled = (2 * runs + 1) / (12 * runs**2)
    if design.is_paired:
        shuffled = shuffled + seen**2 * (runs - 1) / (2 * runs**2)
    beyond_correction = np.maximum(seen - 0.5 / (runs**2 * design.strata), 0)
    return np.asarray(beyond_correction / np.sqrt(shuffled / design.strata))
