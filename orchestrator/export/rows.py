"""Turns the events of a journal into rows, for the Python API and the CSV files."""

import msgspec

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.rows import AttemptRow, EventRow, Row

_IN_EVERY_EVENT = {"type", *e.Event.__struct_fields__}


def common_row(folder: RunFolder, state: RunState, event: e.Event) -> Row:
    """Here and below, `state` is the one just after the event."""
    return {
        "run": folder.name,
        "rehearsal": state.created.rehearsal,
        "time": event.time,
        "lane": event.lane,
        "instance": event.instance,
        "spent_seconds": round(state.spent.seconds, 3),
        "spent_cost": rounded_cost(state.spent.cost),
    }


def attempt_row(folder: RunFolder, state: RunState, attempt: e.Scored) -> AttemptRow:
    is_attempt = state.attempts and state.attempts[-1] is attempt  # a confirmation is not
    return {
        **common_row(folder, state, attempt),
        "by": attempt.by,
        "snapshot": attempt.snapshot,
        "score": attempt.value,
        "best": state.best.value if state.best else None,
        "error": attempt.error,
        "description": attempt.description,
        "seconds": attempt.seconds,
        "metrics": attempt.metrics,
        "point": f"attempt:{len(state.attempts) - 1}" if is_attempt else None,
    }


def event_row(folder: RunFolder, state: RunState, event: e.Event) -> EventRow:
    fields = msgspec.json.decode(msgspec.json.encode(event))
    return {
        **common_row(folder, state, event),
        "seq": event.seq,
        "thread": event.thread,
        "type": fields["type"],
        "details": {key: value for key, value in fields.items() if key not in _IN_EVERY_EVENT},
    }


def rounded_cost(cost: float | None) -> float | None:
    return cost and round(cost, 8)
