"""Chooses the heights that a chart shows at first, so that a few far values flatten nothing.

Each kind of chart has a core, which is the part that matters. The view holds the core and whatever
is near it. None means that everything is shown.
"""

import math
from collections.abc import Sequence

from orchestrator.report.charts.figure import ChartPoint, Range, Series

_EARLY = 0.25  # of the x axis, in which the easy gains are made
_NEAR = 4  # heights of the core
_FLAT = 1 / 8  # of a chart's height. A view that would have more than this is not worth a cut


def of_scores(values: Sequence[float], bests: Sequence[ChartPoint], end: float) -> Range | None:
    """The core is the later gains, and the attempts that came nearest to the best.

    `bests` has each new best in order, and `end` is the x at which the run stands.
    """
    gains = [(point.x, point.y) for point in bests[1:] if point.y is not None]
    if not gains:
        return None
    best = gains[-1][1]
    early = sum(x <= end * _EARLY for x, _ in gains)
    later = [y for _, y in gains[max(min(early - 1, (len(gains) - 1) // 2), 0) :]]
    records = {point.y for point in bests}
    misses = sorted((v for v in values if v not in records), key=lambda v: abs(v - best))
    return _around([*later, *misses[: math.ceil(len(misses) / 3)]], values, may_be_log=True)


def of_metric(values: Sequence[float]) -> Range | None:
    """The core is the three quarters of the values that are nearest to their median."""
    if not values:
        return None
    median = sorted(values)[len(values) // 2]
    nearest = sorted(values, key=lambda value: abs(value - median))
    return _around(nearest[: math.ceil(len(values) * 0.75)], values, may_be_log=True)


def of_curves(series: Sequence[Series]) -> Range | None:
    """The core is where the curves and their bands lie after the early gains."""
    heights = [(p.x, p.y) for one in series for p in one.points if p.y is not None]
    heights += [(band.x, edge) for one in series for band in one.band for edge in band[1:]]
    end = max((x for x, _ in heights), default=0)
    core = [y for x, y in heights if x >= end * _EARLY]
    return _around(core, [y for _, y in heights], may_be_log=False)


def _around(core: Sequence[float], values: Sequence[float], may_be_log: bool) -> Range | None:
    if len(set(core)) < 2:
        return None
    reach = (max(core) - min(core)) * _NEAR
    low = min(core) - reach
    high = max(core) + reach
    near = [value for value in values if low <= value <= high]
    view = min(near), max(near)
    whole = min(values), max(values)
    is_log = may_be_log and 0 < whole[0] <= whole[1] / 10
    return view if _height(view, is_log) < _height(whole, is_log) * _FLAT else None


def _height(ends: Range, is_log: bool) -> float:
    low, high = ends
    return math.log(high) - math.log(low) if is_log else high / 2 - low / 2  # halves never overflow
