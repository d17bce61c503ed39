"""The test of means that the first release's comparisons keep, and every `repeats_needed`."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import combinations
from statistics import fmean, variance

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from orchestrator.comparison.stats.intervals import ALPHA, POWER, average
from orchestrator.comparison.stats.stratum import Stratum
from orchestrator.task.sections.compare import MOST_REPEATS

_RELABELLINGS = 20_000  # up to this many are all tried; of more, this many are drawn
_ROUNDING = 1e-9  # scaled leads that are this close are equal


def lead(strata: Sequence[Stratum]) -> float:
    return average(stratum.lead for stratum in strata)


def p_value(strata: Sequence[Stratum]) -> float:
    """A two-sided permutation test of the lead. Runs swap arms only within their stratum.

    With one stratum this is SciPy's permutation_test, which has no strata.
    """
    strata = _scaled(strata)
    leads = [_relabelled_leads(stratum) for stratum in strata]
    seen = lead(strata) * len(strata)
    if _ways((len(stratum.arm), len(stratum.control)) for stratum in strata) <= _RELABELLINGS:
        null = reduce(np.add.outer, leads).ravel()
    elif len(leads) == 1:
        null = np.append(leads[0], seen)
    else:
        rng = np.random.default_rng(0)
        null = np.append(sum(rng.choice(each, _RELABELLINGS) for each in leads), seen)
    tail = min(np.mean(null >= seen - _ROUNDING), np.mean(null <= seen + _ROUNDING))
    return min(1.0, 2 * float(tail))


def _scaled(strata: Sequence[Stratum]) -> list[Stratum]:
    """Moved and scaled into -1 to 1, so that _ROUNDING suits 1e9 + 0.001 and 1e-200 alike."""
    moved = [np.array(stratum.both, dtype=float) - stratum.both[0] for stratum in strata]
    unit = max(np.abs(values).max() for values in moved) or 1
    return [
        s.with_values((values / unit).tolist()) for s, values in zip(strata, moved, strict=True)
    ]


def _relabelled_leads(stratum: Stratum) -> NDArray[np.float64]:
    arm = len(stratum.arm)
    control = len(stratum.control)
    values = np.array(stratum.both)
    # Unlike `@`, this makes no copy of the table in floats.
    ours: NDArray[np.float64] = np.einsum("ij,j->i", _relabellings(arm, control), values)
    return ours / arm - (float(values.sum()) - ours) / control


@lru_cache(maxsize=8)
def _relabellings(arm: int, control: int) -> NDArray[np.bool_]:
    """A row for each way to share out the runs, or for a sample of ways. The arm's are True."""
    runs = arm + control
    ways = _ways([(arm, control)])
    rng = np.random.default_rng(0)
    picks: Iterable[Iterable[int]] = combinations(range(runs), arm)
    if ways > _RELABELLINGS:
        picks = (rng.permutation(runs)[:arm].tolist() for _ in range(_RELABELLINGS))
    table = np.zeros((min(ways, _RELABELLINGS), runs), dtype=bool)
    for row, picked in zip(table, picks, strict=True):
        row[list(picked)] = True
    return table


def _ways(sizes: Iterable[tuple[int, int]]) -> int:
    return math.prod(math.comb(arm + control, arm) for arm, control in sizes)


def smallest_p(repeats: int, strata: int, tests: int) -> float:
    """What the clearest possible result of one arm would give, after Holm's correction."""
    ways = _ways([(repeats, repeats)] * strata)
    return min(1.0, tests * 2 / min(ways, _RELABELLINGS + 1))


def fewest_repeats(strata: int, tests: int) -> int:
    """With fewer, no result at all is significant."""
    enough = (n for n in range(1, MOST_REPEATS) if smallest_p(n, strata, tests) <= ALPHA)
    return next(enough, MOST_REPEATS)


def repeats_needed(strata: Sequence[Stratum], tests: int) -> int | None:
    """To find the lead that was seen 4 times in 5, were it the true one. None if there is none."""
    strata = _scaled(strata)
    seen = lead(strata)
    if abs(seen) <= _ROUNDING:
        return None
    spreads = [variance(runs) for s in strata for runs in (s.arm, s.control) if len(runs) > 1]
    if not spreads and len(strata) > 1:
        spreads = [variance(stratum.lead for stratum in strata) / 2]
    z = float(stats.norm.isf(ALPHA / tests / 2))
    # The usual normal formula, with Guenther's term for an estimated spread.
    runs = 2 * (z + float(stats.norm.ppf(POWER))) ** 2 * fmean(spreads or [0]) / seen**2 + z**2 / 4
    had = min(len(runs) for stratum in strata for runs in (stratum.arm, stratum.control))
    needed = max(math.ceil(runs / len(strata)), fewest_repeats(len(strata), tests), had + 1)
    return min(needed, MOST_REPEATS)
