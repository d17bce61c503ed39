"""Charts as inline SVG. In a template: `{{ my_chart | chart }}`.

Positions are percentages and sizes are pixels, so a chart stretches to any width while its text and
dots stay as they are. Colours come from the style sheet, and so follow the theme.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from orchestrator.report.charts.axes import Axis, Scale, fit

__all__ = ["Axis", "Band", "Chart", "Mark", "Point", "Series", "lay_out"]

COLOURS = 8  # c0 to c7 in base.css
_COLUMNS = 5  # in each percent of the width: finer detail than this cannot be seen
_MOST_DOTS = 1500
_LABEL_GAP = 8  # percent of the width between the labels of marks


class Point(NamedTuple):
    """One point of a series."""

    x: float
    y: float | None  # None is drawn as a cross at the foot of the chart: a failure, never a 0
    label: str = ""  # shown on hover
    anchor: str = ""  # the id of an element that the dot links to


class Band(NamedTuple):
    """The lower and upper edge of a shaded range, at one x."""

    x: float
    low: float
    high: float


class Mark(NamedTuple):
    """A moment: a vertical line, or for the other kinds a small sign at the top."""

    x: float
    label: str = ""  # a few characters, above the line
    title: str = ""  # shown on hover
    kind: Literal["line", "compaction", "signal"] = "line"
    anchor: str = ""  # the id of an element that a sign links to


@dataclass(frozen=True)
class Series:
    """Lines, steps and bands are given in order of x. A band at a single x is an error bar."""

    name: str  # series that share a name, or have none, add nothing to the legend
    points: Sequence[Point]
    style: Literal["line", "step", "points", "dashed"] = "line"
    band: Sequence[Band] = ()
    colour: int | Literal["muted", "bad"] | None = None  # default: by its place in the chart


@dataclass(frozen=True)
class Chart:
    """What a chart shows, in the units of its data."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marks: Sequence[Mark] = ()
    marks_name: str = ""  # of the lines, for the legend


@dataclass(frozen=True)
class Drawing:
    """A series, in percentages from the top left."""

    name: str
    style: str
    colour: str
    line: str
    band: str
    dots: list[Point]


@dataclass(frozen=True)
class Layout:
    """A chart with every position worked out, ready for the SVG template."""

    x: Scale
    y: Scale
    drawings: list[Drawing]
    marks: list[Mark]


def lay_out(chart: Chart) -> Layout:
    points = [point for series in chart.series for point in series.points]
    bands = [band for series in chart.series for band in series.band]
    xs = [p.x for p in points] + [b.x for b in bands] + [mark.x for mark in chart.marks]
    ys = [point.y for point in points] + [edge for band in bands for edge in band[1:]]
    x = fit(chart.x, _finite(xs), 6)
    y = fit(chart.y, _finite(ys), 8, margin=0.08)
    drawings = [_drawing(series, index, x, y) for index, series in enumerate(chart.series)]
    kinds = groupby(sorted(chart.marks, key=lambda mark: mark.kind), lambda mark: mark.kind)
    return Layout(x, y, drawings, [mark for _, marks in kinds for mark in _spaced(marks, x)])


def _finite(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


def _drawing(series: Series, index: int, x: Scale, y: Scale) -> Drawing:
    def placed(across: float, up: float | None) -> tuple[float, float | None]:
        return round(x.share(across), 2), None if up is None else round(100 - y.share(up), 2)

    points = [
        Point(*placed(point.x, point.y), point.label, point.anchor)
        for point in series.points
        if math.isfinite(point.x) and math.isfinite(point.y or 0)
    ]
    bands = [band for band in series.band if all(map(math.isfinite, band))]
    lows = _corners([Point(*placed(band.x, band.low)) for band in bands], series.style)
    highs = _corners([Point(*placed(band.x, band.high)) for band in bands], series.style)
    colour = index if series.colour is None else series.colour
    dotted = series.style == "points" or len(points) == 1
    return Drawing(
        name=series.name,
        style="crosses" if points and all(p.y is None for p in points) else series.style,
        colour=colour if isinstance(colour, str) else f"c{colour % COLOURS}",
        line="" if dotted else " ".join(_corners(points, series.style)),
        band=" ".join([*highs, *reversed(lows)]),
        dots=_distinct(points) if dotted else [],
    )


def _corners(points: Sequence[Point], style: str) -> list[str]:
    """A line's corners, with each column cut to its ends and extremes, so that no spike is lost."""
    kept: list[tuple[float, float]] = []
    known = [(point.x, point.y) for point in points if point.y is not None]
    for _, group in groupby(known, lambda corner: int(corner[0] * _COLUMNS)):
        column = list(group)
        heights = [height for _, height in column]
        telling = {0, heights.index(min(heights)), heights.index(max(heights)), len(column) - 1}
        kept += [column[index] for index in sorted(telling)]
    corners: list[str] = []
    for index, (across, down) in enumerate(kept):
        if style == "step" and index:
            corners.append(f"{across:g},{kept[index - 1][1]:g}")
        corners.append(f"{across:g},{down:g}")
    return [corner for corner, _ in groupby(corners)]


def _distinct(points: list[Point]) -> list[Point]:
    """Of dots that would cover one another, keep one. An outlier covers nothing, so it stays."""
    cell = 0.25
    kept = points
    while len(kept) > _MOST_DOTS:
        kept = list({(p.x // cell, (p.y or 0) // (cell * 2)): p for p in points}.values())
        cell *= 1.5
    return kept


def _spaced(marks: Iterable[Mark], x: Scale) -> list[Mark]:
    spaced: list[Mark] = []
    labelled = -math.inf
    for mark in sorted(marks):
        position = round(x.share(mark.x), 2)
        if spaced and position - spaced[-1].x < 1 / _COLUMNS:
            continue
        has_room = position - labelled >= _LABEL_GAP * max(len(mark.label) / 2, 1)
        labelled = position if has_room else labelled
        spaced.append(mark._replace(x=position, label=mark.label if has_room else ""))
    return spaced
