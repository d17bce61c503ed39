"""Carries the edits of a task file into a run that has begun, as far as `resume --set` could."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.errors import InputError
from orchestrator.startup.overrides import changed_task
from orchestrator.task.load.loader import differences
from orchestrator.task.schema import Task

_NOT_THE_RUNS = ("schedule", "compare", "rehearsal")


@dataclass(frozen=True)
class Edits:
    """A task file's edits: those that a resumed run can take, and those that it cannot."""

    sets: list[str]
    refused: list[str]  # dotted keys


def edits(begun: Task, written: Task) -> Edits:
    written = written.but(snapshots=written.snapshots.as_begun(begun.snapshots))
    keys = _differing(begun, written)
    if "strategy" in keys:  # which cannot change, and half of another one would be neither
        keys = [key for key in keys if not key.startswith("reset.")]
    sets = list[str]()
    task = begun
    data = written.dump()
    # Whole sections first, since a section's keys may only be valid together.
    for key in dict.fromkeys([*(key.partition(".")[0] for key in keys), *keys]):
        if any(f"{other}.".startswith(f"{key}.") for other in _differing(task, written)):
            with suppress(InputError):
                replacing = [f"{key}=null", f"{key}={_spelled(data, key)}"]
                task = changed_task(task, replacing)
                sets += replacing
    return Edits(sets, _differing(task, written))


def _differing(old: Task, new: Task) -> list[str]:
    return [key for key in differences(old, new) if key.partition(".")[0] not in _NOT_THE_RUNS]


def _spelled(value: Any, key: str) -> str:
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
