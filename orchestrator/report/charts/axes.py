"""Axes: their range, their round-numbered ticks, and where a value falls on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.support.units import format_duration

Unit = Literal["number", "seconds", "money"]

_CLOCK_STEPS = [n * size for size in (1, 60) for n in (1, 2, 5, 10, 15, 30)]
_LIMIT = 1e300  # beyond it, the distance between two values overflows


@dataclass(frozen=True)
class Axis:
    """How a chart's axis is to be labelled and scaled."""

    label: str = ""
    unit: Unit = "number"
    zero: bool = False  # always include 0
    log: bool = False  # ignored unless every value is positive
    whole: bool = False  # no ticks between whole numbers
    ticks: Mapping[float, str] | None = None  # named ticks, as for the arms of a comparison


@dataclass(frozen=True)
class Scale:
    """An axis fitted to its data: its range and its ticks."""

    low: float
    high: float
    log: bool
    ticks: Mapping[float, str]

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 100."""
        value = math.log10(_bounded(value)) if self.log else _bounded(value)
        return (value - self.low) / (self.high - self.low) * 100


def fit(axis: Axis, values: Sequence[float], most_steps: int, margin: float = 0) -> Scale:
    """A scale that holds the values and a `margin` of its length, in at most so many steps."""
    values = [*values, *(axis.ticks or ()), *([0] if axis.zero else [])] or [0]
    low = _bounded(min(values))
    high = _bounded(max(values))
    if axis.ticks:
        return Scale(low - 0.5, high + 0.5, False, axis.ticks)
    if axis.log and low > 1 / _LIMIT and high / low >= 10:
        return _logarithmic(axis, math.log10(low), math.log10(high), margin)
    floor = 0 if low >= 0 else -math.inf
    if high - low <= max(abs(high) * 1e-10, 1 / _LIMIT):
        room = max(abs(high) / 10, 1 if axis.whole or abs(high) < 1e-100 else 0)
    else:
        room = (high - low) * margin
    low = max(low - room, floor)
    high = high + room
    step = _step(axis, (high - low) / most_steps)
    ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Scale(low, high, False, {tick: _label(axis.unit, tick, step) for tick in ticks})


def _bounded(value: float) -> float:
    return max(-_LIMIT, min(value, _LIMIT))


def _logarithmic(axis: Axis, low: float, high: float, margin: float) -> Scale:
    room = (high - low) * margin
    low = max(low - room, -300)
    high = min(high + room, 300)
    leads = (1, 3) if high - low < 3 else (1,)
    powers = range(math.floor(low), math.ceil(high), math.ceil((high - low) / 5))
    ticks = [n * 10.0**p for p in powers for n in leads if low <= p + math.log10(n) <= high]
    return Scale(low, high, True, {tick: _label(axis.unit, tick, tick) for tick in ticks})


def _step(axis: Axis, least: float) -> float:
    if axis.unit == "seconds" and least > 1:
        return next((s for s in _CLOCK_STEPS if s >= least), 3600 * _round_up(max(least / 3600, 1)))
    return _round_up(max(least, 1) if axis.whole else least)


def _round_up(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(n * power for n in (1, 2, 5, 10, 20) if n * power >= least)


def _label(unit: Unit, value: float, step: float) -> str:
    decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
    if value == 0:
        return "0"
    if unit == "seconds":
        return format_duration(value)
    if unit == "money":
        return f"${value:,.{decimals and max(decimals, 2)}f}"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.12g}"
    for size, suffix in [(1e9, "B"), (1e6, "M"), (1e3, "k")]:
        if abs(value) >= size and step >= size / 2:
            return f"{value / size:.12g}{suffix}"
    return f"{value:,.{decimals}f}"
