"""The rows that `attempts` and `events` return. docs/python.md describes each column."""

from datetime import datetime
from typing import Any, TypedDict


class Row(TypedDict):
    """Where in which run something happened, and what the run had spent by then."""

    run: str
    rehearsal: bool
    time: datetime
    lane: int
    instance: int | None
    spent_seconds: float
    spent_cost: float | None


class AttemptRow(Row):
    """One scoring. It has either a `score` or an `error`."""

    by: str
    snapshot: int
    score: float | None
    best: float | None
    error: str | None
    description: str
    seconds: float
    metrics: dict[str, Any]
    point: str | None


class EventRow(Row):
    """One event of a run's journal. What is in `details` depends on its `type`."""

    seq: int
    thread: int | None
    type: str
    details: dict[str, Any]
