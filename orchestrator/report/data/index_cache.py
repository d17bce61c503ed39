"""A run's line in the index, cached in its folder so that no journal is read twice."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.lane import Spent
from orchestrator.journal.state.run import RunState
from orchestrator.journal.status import Status, status_of
from orchestrator.support.files import write_whole
from orchestrator.support.text import one_line

_FILE = "card-2.json"  # only a cache: for a new shape, take a new name


class RunSummary(msgspec.Struct):
    """What the index shows of one run."""

    journal_size: int
    updated: datetime
    goal: str
    strategy: str
    rehearsal: bool
    state: e.State
    reason: e.Reason | None
    spent: Spent
    instances: int
    baseline: float | None
    best: float | None
    task_name: str
    schedule: dict[str, Any] | None  # that section of its task
    lesson_store: str | None
    parent_id: str | None = None
    parent_name: str | None = None
    parent_point: str | None = None


def summarise(state: RunState, status: Status, journal_size: int) -> RunSummary:
    return RunSummary(
        journal_size=journal_size,
        updated=state.latest.time,
        goal=one_line(state.task.goal, 140),
        strategy=state.task.strategy,
        rehearsal=status.rehearsal,
        state=status.state,
        reason=status.reason,
        spent=status.spent,
        instances=len(status.instances),
        baseline=status.baseline,
        best=status.best,
        task_name=state.task.name,
        schedule=state.task.dump()["schedule"] if state.task.schedule else None,
        lesson_store=status.lessons.store if status.lessons else None,
        parent_id=state.parent.id if state.parent else None,
        parent_name=state.parent.name if state.parent else None,
        parent_point=state.parent.point if state.parent else None,
    )


def save(folder: RunFolder, state: RunState, status: Status, journal_size: int) -> RunSummary:
    summary = summarise(state, status, journal_size)
    with suppress(OSError):  # someone else's run can still be listed
        write_whole(folder.inner / _FILE, msgspec.json.encode(summary))
    return summary


def cached(folder: RunFolder) -> RunSummary | None:
    """The saved summary, if it will do. That of a live run may lag: its supervisor renews it."""
    try:
        summary = msgspec.json.decode((folder.inner / _FILE).read_bytes(), type=RunSummary)
        if summary.state == "running":
            return summary if folder.is_locked() else None
        return summary if summary.journal_size == folder.journal.stat().st_size else None
    except (OSError, ValueError):
        return None


def summary_of(folder: RunFolder) -> RunSummary:
    """Raises InputError or OSError if the journal is needed and cannot be read."""
    if summary := cached(folder):
        return summary
    supervised = folder.is_locked()
    reader = JournalReader(folder.journal)
    state = reader.read()
    size = reader.offset if supervised else folder.journal.stat().st_size  # with any torn line
    return save(folder, state, status_of(folder, state, supervised), size)


class Listing:
    """What one page knows of the other runs. `orchestrate serve` has its own kind."""

    def summary_of(self, folder: RunFolder) -> RunSummary:
        return summary_of(folder)

    def has_page(self, page: Path) -> bool:
        return page.is_file()

    def link_to(self, page: Path, folder: Path) -> str | None:
        """The address of a page, as seen from one in `folder`. None if it has not been written."""
        if not self.has_page(page):
            return None
        return f"./{quote(os.fsencode(os.path.relpath(page, folder)))}".replace("./../", "../", 1)
