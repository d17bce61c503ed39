"""Points: the names for the states of a run, such as `best`, `instance:2` or `attempt:6`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder, find_run
from orchestrator.journal.state.lane import Note
from orchestrator.journal.state.run import RunState
from orchestrator.support.text import one_line

BEST = "best"
LATEST = "latest"
_FORMS = "best, latest, instance:2, attempt:6, or a snapshot's number"
_NUMBERED = re.compile(r"(?:(instance|attempt|snapshot):)?([0-9]{1,9})")
_MOST_LISTED = 20  # of each kind


@dataclass(frozen=True)
class Point:
    """One state of a run's workspace, with the note that goes with it."""

    name: str  # as it is written after the @
    snapshot: int
    tree: str  # the workspace as the agent left it, with its .git
    attempt: e.Scored | None  # the scoring of that snapshot, if it had one
    note: Note | None
    is_kept: bool  # the store has it, unless it was thinned: see snapshots/points.py

    @property
    def is_bare_snapshot(self) -> bool:
        return self.name.isdecimal()

    @property
    def is_attempt(self) -> bool:
        return self.name == BEST or self.name.startswith("attempt:")

    @property
    def label(self) -> str:
        return f"snapshot {self.name}" if self.is_bare_snapshot else self.name


def find_run_and_point(text: str, runs_dir: Path) -> tuple[RunFolder, str | None]:
    """Read RUN[@POINT]. A run's name may hold an @, so the whole text is tried first."""
    run, _, point = text.rpartition("@")
    try:
        return find_run(text, runs_dir), None
    except InputError:
        if not run:
            raise
    return find_run(run, runs_dir), point


def normal_name(text: str) -> str:
    """A point as `status` writes it. Raises InputError if `text` does not have the form of one."""
    name = text.strip().lower()
    if numbered := _NUMBERED.fullmatch(name):
        kind = "" if numbered[1] in (None, "snapshot") else f"{numbered[1]}:"
        return f"{kind}{int(numbered[2])}"
    if name not in (BEST, LATEST):
        raise InputError(f"{one_line(text)!r} is not a point. After the @, write {_FORMS}.")
    return name


def find_point(
    state: RunState, text: str | None, is_usable: Callable[[Point], bool] = lambda point: True
) -> Point:
    """The point that `text` names, by default the latest. Raises InputError unless it is kept."""
    run = state.created.name
    name = LATEST if text is None else normal_name(text)
    if state.starting_snapshot is None:
        raise InputError(f"{run} has no files yet: it has not got past its setup.")
    finder = _Finder(state)
    point = finder.find(name)
    if point and point.is_kept and is_usable(point):
        return point
    kept = [each.name for each in finder.all() if each.is_kept and is_usable(each)]
    if point is None:
        problem = _why_absent(state, name)
    elif point.is_kept:
        problem = (
            f"The files of {run}@{name} were thinned to save disk, and only some were kept. To "
            f"use what is left of them, write {run}@{point.snapshot}."
        )
    else:
        problem = f"The files of {run}@{name} were not kept."
    if name.isdecimal():
        numbers = [n for n, taken in state.snapshots.items() if taken.tree in finder.kept]
        problem = f"{run} has no snapshot {name}. It keeps: {numbers}."
    raise InputError(f"{problem} The points whose files were kept are: {list_points(kept)}.")


def points_of(state: RunState) -> list[Point]:
    """`best`, `latest`, every instance that has ended and every attempt, kept or not."""
    return _Finder(state).all()


def kept_names(state: RunState) -> list[str]:
    """The names of the points that are kept. This is quick enough to call after every step."""
    kept = state.trees_in_use
    return [name for name, taken in _Finder(state).named.items() if taken.tree in kept]


def best_name(state: RunState) -> str | None:
    """The best, as `attempt:N`."""
    return next((f"attempt:{n}" for n, a in enumerate(state.attempts) if a is state.best), None)


def lasting_name(state: RunState, point: Point) -> str:
    """A name that will mean the same files if the run goes on, as `best` and `latest` will not."""
    if point.name != LATEST:
        return (best_name(state) if point.name == BEST else None) or point.name
    same = (name for name, x in _Finder(state).named.items() if x.number == point.snapshot)
    return next((name for name in same if ":" in name), str(point.snapshot))


class _Finder:
    """Looks up points by their normal names."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self.kept = state.trees_in_use
        self._scorings = {attempt.snapshot: attempt for attempt in state.attempts}
        self._attempts = {f"attempt:{n}": attempt for n, attempt in enumerate(state.attempts)}
        ends = {x.instance: x for x in state.snapshots.values() if x.instance}
        self.named: dict[str, e.SnapshotTaken] = {}
        if state.best:
            self._attempts[BEST] = state.best
            self.named[BEST] = state.snapshots[state.best.snapshot]
        if latest := state.lanes[state.leader].snapshot:
            self.named[LATEST] = latest
        for instance in state.instances:
            if (instance.wiped or instance.parked) and instance.number in ends:
                self.named[f"instance:{instance.number}"] = ends[instance.number]
        self.named |= {name: state.snapshots[a.snapshot] for name, a in self._attempts.items()}

    def all(self) -> list[Point]:
        return [point for name in self.named if (point := self.find(name))]

    def find(self, name: str) -> Point | None:
        state = self._state
        taken = state.snapshots.get(int(name)) if name.isdecimal() else self.named.get(name)
        if taken is None:
            return None
        attempt = self._attempts.get(name) or self._scorings.get(taken.number)
        # The last note goes with the best too: it knows what was tried afterwards, in vain.
        note = state.lanes[state.leader].note if name in (BEST, LATEST) else self._note_of(taken)
        return Point(name, taken.number, taken.tree, attempt, note, taken.tree in self.kept)

    def _note_of(self, taken: e.SnapshotTaken) -> Note | None:
        """That of the instance that made these files or, if it left none, of one before it."""
        state = self._state
        lanes = state.lineage(taken.lane)
        for instance in reversed(state.instances[: taken.instance]):
            if instance.note and instance.lane in lanes and instance.started.seq < taken.seq:
                return instance.note
        return None


def _why_absent(state: RunState, name: str) -> str:
    run = state.created.name
    kind, _, number = name.partition(":")
    if name == BEST:
        return f"{run} has no best, since nothing in it has a score."
    if kind == "instance" and 0 < int(number) <= len(state.instances):
        if state.instances[int(number) - 1].wiped:
            return f"The files of {run}@{name} were not kept."
        return f"Instance {number} of {run} has not ended, so it has left no files or note."
    return f"{run} has no {kind} {number}."


def list_points(names: Sequence[str]) -> str:
    """For a person to read. Of a long run, it has the latest of each kind."""
    kinds: dict[str, list[str]] = {}
    for name in names:
        kinds.setdefault(name.partition(":")[0], []).append(name)
    shown = [name for same in kinds.values() for name in same[-_MOST_LISTED:]]
    more = f", and {len(names) - len(shown):,} earlier ones" if len(shown) < len(names) else ""
    return ", ".join(shown) + more
