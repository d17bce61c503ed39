"""What a scorer reports beside the score, as columns with a value for each attempt."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.journal import events as e
from orchestrator.supervisor.checks.parse_score.printed import label_key
from orchestrator.supervisor.checks.parse_score.quantities import parse_quantity
from orchestrator.support.text import one_line

MOST_COLUMNS = 100
_MOST_CELLS = 50_000
_FEWEST_COLUMNS = 10  # however many attempts there are
_LONGEST_CELL = 60


@dataclass(frozen=True)
class MetricColumn:
    """One metric, in every attempt."""

    name: str
    cells: list[str]  # empty where the attempt did not report it
    numbers: list[float | None]  # None where it is not a number in the column's unit
    unit: str

    @property
    def can_be_charted(self) -> bool:
        return any(number is not None for number in self.numbers)


@dataclass(frozen=True)
class MetricTable:
    """The columns that are shown, and how many metrics did not fit."""

    columns: list[MetricColumn]
    left_out: int


def metrics_of(attempts: Sequence[e.Scored]) -> MetricTable:
    """If there are too many, those that the most attempts reported are kept."""
    keys = {attempt.source.key for attempt in attempts if attempt.source and attempt.source.key}
    scores = keys | set(map(label_key, keys))  # the score has its own column
    rows = [dict(_flattened(attempt.metrics)) for attempt in attempts]
    counts = Counter(name for row in rows for name in row if name not in scores)
    room = min(MOST_COLUMNS, max(_MOST_CELLS // max(len(rows), 1), _FEWEST_COLUMNS))
    shown = dict(counts.most_common(room))
    columns = [_column(name, [row.get(name) for row in rows]) for name in counts if name in shown]
    return MetricTable(columns, len(counts) - len(columns))


def _flattened(metrics: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """`{"time": {"p50": 3}}` gives `time.p50`. The journal holds an inner object as JSON text."""
    for key, stored in metrics.items():
        value = stored
        if isinstance(stored, str) and stored.startswith("{"):
            with suppress(ValueError):  # a long one was cut short, and stays text
                value = json.loads(stored)
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield one_line(prefix + key, 200).encode(errors="replace").decode(), value


def _column(name: str, values: list[object]) -> MetricColumn:
    """Numbers are converted to the first one's unit, so `1.2 s` is charted above `900 ms`."""
    quantities = [parse_quantity(int(v) if isinstance(v, bool) else v) for v in values]
    unit = next((quantity.suffix for quantity in quantities if quantity), "")
    numbers = [quantity.convert_to(unit) if quantity else None for quantity in quantities]
    return MetricColumn(name, list(map(_cell, values)), numbers, unit.strip())


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.10g}"
    return one_line(value if isinstance(value, str) else json.dumps(value), _LONGEST_CELL)
