"""A run's attempts and requests, as rows."""

import json
from collections.abc import Iterator
from pathlib import Path

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.run import RunState
from orchestrator.support.csv import Cell, write_csv

_SHARED = ("run", "rehearsal", "time", "lane", "instance", "spent_seconds", "spent_cost")
_ATTEMPT = ("by", "snapshot", "score", "best", "error", "description", "seconds", "metrics")
_REQUEST = ("step", "thread", "purpose", "model", "stop", "error")
_USAGE = ("input", "cache_read", "cache_write", "output", "thinking", "context", "tokens")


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
            attempts.append([*_shared(folder, state, event), *_attempt(state, event)])
        elif isinstance(event, e.Charged):
            steps.append(
                [*_shared(folder, state, event), *_request(state, event, models[event.thread])]
            )
    target.mkdir()
    write_csv(target / "attempts.csv", (*_SHARED, *_ATTEMPT, "point"), attempts)
    write_csv(target / "steps.csv", (*_SHARED, *_REQUEST, *_USAGE, "cost", "estimated"), steps)


def _shared(folder: RunFolder, state: RunState, event: e.Event) -> Iterator[Cell]:
    yield from (folder.name, int(state.created.rehearsal), event.time.isoformat())
    yield from (event.lane, event.instance, round(state.spent.seconds, 3), _money(state.spent.cost))


def _attempt(state: RunState, attempt: e.Scored) -> Iterator[Cell]:
    best = state.best.value if state.best else None
    yield from (attempt.by, attempt.snapshot, attempt.value, best)
    yield from (attempt.error, attempt.description, attempt.seconds)
    yield json.dumps(attempt.metrics) if attempt.metrics else None
    is_attempt = state.attempts and state.attempts[-1] is attempt  # a confirmation is not
    yield f"attempt:{len(state.attempts) - 1}" if is_attempt else None


def _request(state: RunState, charge: e.Charged, model: str) -> Iterator[Cell]:
    reply = charge.reply if isinstance(charge, e.Replied) else None
    yield state.spent.steps if reply and charge.purpose in e.STEPS else None
    yield from (charge.thread, charge.purpose, model)
    yield reply.stop if reply else None
    yield charge.error if isinstance(charge, e.RequestFailed) else None
    yield from (getattr(charge.usage, name) for name in _USAGE)
    yield from (_money(charge.cost), int(charge.estimated))


def _money(cost: float | None) -> float | None:
    return cost and round(cost, 8)
