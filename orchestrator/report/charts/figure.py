"""What a chart shows. In a template, `{{ my_chart | chart }}` puts it in the page as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

COLOURS = 8  # c0 to c7 in base.css

Range = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """How a chart's axis is to be labelled and scaled."""

    label: str = ""
    unit: Literal["number", "seconds", "money"] = "number"
    zero: bool = False  # include 0, unless the person has zoomed in
    log: bool = False  # only while the values in view are positive, and span a factor of ten
    whole: bool = False  # no ticks between whole numbers
    ticks: Mapping[int, str] | None = None  # named ticks, as for the arms of a comparison
    first_view: Range | None = None  # values outside it are off the chart at first


class ChartPoint(NamedTuple):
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
    kind: Literal["line", "compaction", "signal", "task changed"] = "line"
    anchor: str = ""  # the id of an element that it links to


@dataclass(frozen=True)
class Series:
    """Lines, steps and bands are given in order of x. A band at a single x is an error bar."""

    name: str  # series that share a name, or have none, add nothing to the legend
    points: Sequence[ChartPoint]
    style: Literal["line", "step", "points", "dashed"] = "line"
    band: Sequence[Band] = ()
    colour: int | Literal["muted", "bad"] | None = None  # default: by its place in the chart


@dataclass(frozen=True)
class Choice:
    """An entry in a chart's menu: a y axis, and a height for each point of the chart's series."""

    name: str
    y: Axis
    heights: Sequence[float | None]  # None leaves the point out


@dataclass(frozen=True)
class Chart:
    """What a chart shows, in the units of its data."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marks: Sequence[Mark] = ()
    marks_name: str = ""  # of the lines, for the legend
    choices: Sequence[Choice] = ()  # for a chart with one series
    is_wide: bool = False  # it has a row to itself

    def as_data(self) -> dict[str, object]:
        """For the page. A line can have 30,000 points, so their empty labels are left out."""
        series = [
            vars(replace(one, colour=index) if one.colour is None else one)
            | {"points": [point if point.label else point[:2] for point in one.points]}
            for index, one in enumerate(self.series)
        ]
        return vars(self) | {"series": series}
