"""A run at a glance: what `status --json` prints."""

import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any

from orchestrator.journal import events as e
from orchestrator.journal.confirmation import Confirmation, confirmation_of
from orchestrator.journal.describe import describe_start
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import best_name, kept_names
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.lane import Spent
from orchestrator.journal.state.run import RunState
from orchestrator.support.files import size_of_files

SCHEMA = 1
EXIT_CODES: dict[e.State, int] = {"finished": 0, "failed": 1, "stopped": 3, "interrupted": 130}


@dataclass(frozen=True)
class InstanceStatus:
    """How one instance ended, and the note that it left."""

    number: int
    lane: int
    ended_by: e.EndedBy | None
    note: str | None
    note_origin: e.NoteOrigin | None


@dataclass(frozen=True)
class RefusalStatus:
    """The model's refusals of one category, with the provider's latest explanation."""

    category: str | None
    explanation: str | None
    count: int


@dataclass(frozen=True)
class LessonsStatus:
    """The ids of the lessons that the run read and proposed."""

    store: str | None  # None in a comparison, which reads a frozen copy
    read: list[str]
    proposed: list[str]


@dataclass(frozen=True)
class ParentStatus:
    """The run that this one was branched from, and at which point."""

    name: str
    point: str


@dataclass(frozen=True)
class DiskStatus:
    """The bytes that the run's snapshots take, and their cap."""

    snapshots: int
    max_size: int | None


@dataclass(frozen=True)
class Status:
    """The state of a run. What is unknown is None, never 0."""

    schema: int
    name: str
    folder: str
    rehearsal: bool
    state: e.State
    reason: e.Reason | None
    message: str | None
    spent: Spent
    baseline: float | None
    best: float | None
    confirmed: float | None
    confirmation: Confirmation | None
    answer: str | None
    instances: list[InstanceStatus]
    lessons: LessonsStatus | None
    refusals: list[RefusalStatus]
    disk: DiskStatus
    points: list[str]  # those whose files were kept
    best_point: str | None
    parent: ParentStatus | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def exit_code(self) -> int:
        return 2 if self.reason == "bad_input" else EXIT_CODES.get(self.state, 0)


def status_of(folder: RunFolder, state: RunState, supervised: bool) -> Status:
    ended = state.ended
    if ended is None and not supervised:
        ended = e.RunEnded("interrupted", "crash", "The supervisor ended without a word.")
    spent = state.spent
    is_answered = state.task.wants_answers and not state.round
    confirmed = [c.value for c in state.confirmations if c.value is not None]
    return Status(
        schema=SCHEMA,
        name=folder.name,
        folder=str(folder.path),
        rehearsal=state.created.rehearsal,
        state=ended.state if ended else "running",
        reason=ended.reason if ended else None,
        message=ended.message or None if ended else _waiting(state),
        spent=replace(
            spent, seconds=round(spent.seconds, 3), cost=spent.cost and round(spent.cost, 8)
        ),
        baseline=state.baseline.value if state.baseline else None,
        best=state.best.value if state.best else None,
        confirmed=statistics.median(confirmed) if confirmed else None,
        confirmation=confirmation_of(state),
        answer=state.lanes[state.leader].answer or None if is_answered else None,
        instances=[
            InstanceStatus(
                i.number,
                i.lane,
                i.ended_by,
                i.note.text if i.note else None,
                i.note.origin if i.note else None,
            )
            for i in state.instances
        ],
        lessons=_lessons(state),
        refusals=_refusals(state),
        disk=DiskStatus(_snapshots_size(folder), state.task.snapshots.max_size),
        points=kept_names(state),
        best_point=best_name(state),
        parent=ParentStatus(state.parent.name, state.parent.point) if state.parent else None,
    )


def _snapshots_size(folder: RunFolder) -> int:
    try:
        return int(folder.snapshots_size.read_text())
    except (OSError, ValueError):
        return size_of_files(folder.snapshots / "objects")


def _lessons(state: RunState) -> LessonsStatus | None:
    if state.task.lessons is None:
        return None
    return LessonsStatus(
        store=None if state.created.equal_terms else str(state.task.lessons.store),
        read=[lesson["id"] for lesson in state.lessons.told],
        proposed=[lesson["id"] for lesson in state.lessons.proposed],
    )


def _refusals(state: RunState) -> list[RefusalStatus]:
    counts = Counter(refusal.category for refusal in state.refusals)
    latest = {r.category: r.explanation for r in state.refusals if r.explanation}
    return [RefusalStatus(category, latest.get(category), n) for category, n in counts.items()]


def _waiting(state: RunState) -> str | None:
    start = state.window.not_before if state.window else None
    if start and start > datetime.now(UTC):
        return f"Waiting: {describe_start(start)}"
    return f"Waiting: {state.latest.why}" if isinstance(state.latest, e.Waiting) else None


def follow_status(folder: RunFolder, read: Callable[[], RunState]) -> Status:
    """`read` takes in what the journal has gained. An ended run's lock is left alone."""
    state = read()
    supervised = state.ended is None and folder.is_locked()
    if state.ended is None and not supervised:
        state = read()  # a run that has ended just now must not read as a crash
    return status_of(folder, state, supervised)


def read_status(folder: RunFolder) -> Status:
    # The lock is probed first: a run that ends in between then reads as ended, not as crashed.
    supervised = folder.is_locked()
    return status_of(folder, JournalReader(folder.journal, skim=True).read(), supervised)
