"""A run's attempts and requests, as CSV files."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from orchestrator.export.rows import attempt_row, common_row, rounded_cost
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.run import RunState
from orchestrator.rows import AttemptRow, Row
from orchestrator.support.csv import Cell, write_csv

_REQUEST = ("step", "thread", "purpose", "model", "stop", "error")
_USAGE = ("input", "cache_read", "cache_write", "output", "thinking", "context", "tokens")
_STEP_COLUMNS = (*Row.__annotations__, *_REQUEST, *_USAGE, "cost", "estimated")


def write_tables(folder: RunFolder, target: Path) -> None:
    reader = JournalReader(folder.journal)
    attempts = []
    steps = []
    models: dict[int | None, str] = {}  # the state forgets a judge's thread with its answer
    for event in reader.events():
        state = reader.state
        if isinstance(event, e.ThreadOpened):
            models[event.thread] = event.model
        elif isinstance(event, e.Scored):
            attempts.append([*map(_cell, attempt_row(folder, state, event).values())])
        elif isinstance(event, e.Charged):
            common = map(_cell, common_row(folder, state, event).values())
            steps.append([*common, *_request(state, event, models[event.thread])])
    target.mkdir()
    write_csv(target / "attempts.csv", list(AttemptRow.__annotations__), attempts)
    write_csv(target / "steps.csv", _STEP_COLUMNS, steps)


def _cell(value: Any) -> Cell:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, dict):
        return json.dumps(value) if value else None
    return int(value) if isinstance(value, bool) else value


def _request(state: RunState, charge: e.Charged, model: str) -> Iterator[Cell]:
    reply = charge.reply if isinstance(charge, e.Replied) else None
    yield state.spent.steps if reply and charge.purpose in e.STEPS else None
    yield from (charge.thread, charge.purpose, model)
    yield reply.stop if reply else None
    yield charge.error if isinstance(charge, e.RequestFailed) else None
    yield from (getattr(charge.usage, name) for name in _USAGE)
    yield from (rounded_cost(charge.cost), int(charge.estimated))
