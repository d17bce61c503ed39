"""Whether an arm differs from the control by more than luck, and how many runs would show it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from statistics import fmean, variance

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from orchestrator.experiments.intervals import ALPHA
from orchestrator.task.compare import MOST_REPEATS

POWER = 0.8
_RELABELLINGS = 20_000  # up to this many are all tried; of more, this many are drawn

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Stratum:
    """Runs that began alike, so that only their arm tells them apart. Higher is better."""

    arm: Sequence[float]
    control: Sequence[float]

    @property
    def lead(self) -> float:
        return fmean(self.arm) - fmean(self.control)

    @property
    def both(self) -> list[float]:
        return [*self.arm, *self.control]

    def ranked(self) -> "Stratum":
        """Free of units, and defined for a run with no score, which is given as -inf."""
        ranks = (stats.rankdata(self.both) / (len(self.both) + 1)).tolist()
        return Stratum(ranks[: len(self.arm)], ranks[len(self.arm) :])


def lead(strata: Sequence[Stratum]) -> float:
    return fmean(stratum.lead for stratum in strata)


def p_value(strata: Sequence[Stratum]) -> float:
    """A two-sided permutation test of the lead. Runs swap arms only within their stratum."""
    # Centred, so that rounding in scores like 1e9 + 0.001 cannot pass for a difference.
    values = [np.array(stratum.both, dtype=float) - stratum.both[0] for stratum in strata]
    sizes = [(len(stratum.arm), len(stratum.control)) for stratum in strata]
    leads = [_relabellings(*size) @ v for size, v in zip(sizes, values, strict=True)]
    seen = sum(v[:n].mean() - v[n:].mean() for (n, _), v in zip(sizes, values, strict=True))
    is_exact = _ways(sizes) <= _RELABELLINGS
    if is_exact:
        null = reduce(np.add.outer, leads).ravel()
    elif len(leads) == 1:
        null = np.append(leads[0], seen)
    else:
        rng = np.random.default_rng(0)
        null = np.append(sum(rng.choice(each, _RELABELLINGS) for each in leads), seen)
    slack = 1e-9 * max(np.abs(v).max() for v in values)
    tail = min(np.mean(null >= seen - slack), np.mean(null <= seen + slack))
    return min(1.0, 2 * float(tail))


@lru_cache(maxsize=16)
def _relabellings(arm: int, control: int) -> Array:
    """A row for each way to deal out the runs. A row times the values is that deal's lead.

    SciPy's test has no strata, so it is run on unit vectors and its deals are combined here.
    """
    if arm == control == 1:  # too few for SciPy
        return np.array([[1.0, -1.0], [-1.0, 1.0]])
    runs = np.eye(arm + control)
    if 1 in (arm, control):
        alone = runs - (1 - runs) / (arm + control - 1)
        return alone if arm == 1 else -alone
    result = stats.permutation_test(
        (runs[:, :arm], runs[:, arm:]),
        lambda ours, theirs, axis: ours.mean(axis) - theirs.mean(axis),
        vectorized=True,
        n_resamples=_RELABELLINGS,
        batch=200,
        axis=-1,
        rng=np.random.default_rng(0),
    )
    return np.asarray(result.null_distribution)


def _ways(sizes: Iterable[tuple[int, int]]) -> int:
    return math.prod(math.comb(arm + control, arm) for arm, control in sizes)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, of all these tests together, a false finding has the chance of one."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, (len(p_values) - place) * p_values[index]))
    return adjusted


def chance_to_win(strata: Sequence[Stratum]) -> float:
    """That one run of the arm beats one of the control from the same start. A tie counts half."""
    return fmean(
        fmean((a > c) + (a == c) / 2 for a in stratum.arm for c in stratum.control)
        for stratum in strata
    )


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
    seen = lead(strata)
    if abs(seen) <= 1e-9 * max(max(s.both) - min(s.both) for s in strata):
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
