"""A run's attempts and requests, as rows."""

import json
from collections.abc import Iterator
from pathlib import Path

from orchestrator.exporting.spreadsheet import Cell, write_csv
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reading import Reader
from orchestrator.journal.state import RunState

_SHARED = ("run", "rehearsal", "time", "lane", "instance", "spent_seconds", "spent_cost")
_ATTEMPT = ("by", "snapshot", "score", "best", "error", "description", "seconds", "metrics")
_REQUEST = ("step", "thread", "purpose", "model", "stop", "error")
_USAGE = ("input", "cache_read", "cache_write", "output", "thinking", "context", "tokens")


def write_tables(folder: RunFolder, target: Path) -> None:
    reader, attempts, steps = Reader(folder.journal), [], []
    for event in reader.events():
        if isinstance(event, e.Scored):
            attempts.append([*_shared(folder, reader.state, event), *_attempt(reader.state, event)])
        elif isinstance(event, e.Charged):
            steps.append([*_shared(folder, reader.state, event), *_request(reader.state, event)])
    target.mkdir()
    write_csv(target / "attempts.csv", (*_SHARED, *_ATTEMPT), attempts)
    write_csv(target / "steps.csv", (*_SHARED, *_REQUEST, *_USAGE, "cost", "estimated"), steps)


def _shared(folder: RunFolder, state: RunState, event: e.Event) -> Iterator[Cell]:
    yield from (folder.name, int(state.created.rehearsal), event.time.isoformat())
    yield from (event.lane, event.instance, round(state.spent.seconds, 3), _money(state.spent.cost))


def _attempt(state: RunState, attempt: e.Scored) -> Iterator[Cell]:
    best = state.best.value if state.best else None
    yield from (attempt.by, attempt.snapshot, attempt.value, best)
    yield from (attempt.error, attempt.description, attempt.seconds)
    yield json.dumps(attempt.metrics) if attempt.metrics else None


def _request(state: RunState, charge: e.Charged) -> Iterator[Cell]:
    reply = charge.reply if isinstance(charge, e.Replied) else None
    thread = state.threads.get(charge.thread or 0)
    yield state.spent.steps if reply and charge.purpose == "work" else None
    yield from (charge.thread, charge.purpose, thread.model if thread else None)
    yield reply.stop if reply else None
    yield charge.error if isinstance(charge, e.RequestFailed) else None
    yield from (getattr(charge.usage, name) for name in _USAGE)
    yield from (_money(charge.cost), int(charge.estimated))


def _money(cost: float | None) -> float | None:
    return cost and round(cost, 8)
