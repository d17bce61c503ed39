"""Points: the names for the states of a run, such as `best`, `instance:2` or `attempt:6`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder, find_run
from orchestrator.journal.state.lane import Note
from orchestrator.journal.state.run import RunState
from orchestrator.support.text import one_line

BEST = "best"
LATEST = "latest"
FORMS = "best, latest, instance:2, attempt:6, or a snapshot's number"
_NUMBERED = re.compile(r"(?:(instance|attempt|snapshot):)?([0-9]{1,9})")
_MOST_LISTED = 30  # of each kind, in an error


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


def find_run_and_point(text: str, runs_dir: Path) -> tuple[RunFolder, str | None]:
    """Read RUN[@POINT]. A run's name may hold an @, so the whole text is tried first."""
    run, _, point = text.rpartition("@")
    try:
        return find_run(text, runs_dir), None
    except InputError:
        if not run:
            raise
        with suppress(InputError):
            return find_run(run, runs_dir), point
        if not _is_point(point):
            raise
    return find_run(run, runs_dir), point  # raises the error that names the run alone


def _is_point(text: str) -> bool:
    return text in (BEST, LATEST) or bool(_NUMBERED.fullmatch(text))


def find_point(
    state: RunState, text: str | None, is_usable: Callable[[Point], bool] = lambda point: True
) -> Point:
    """The point that `text` names, by default the latest. Raises InputError unless it is kept."""
    run = state.created.name
    name = LATEST if text is None else text.strip().lower()
    if numbered := _NUMBERED.fullmatch(name):
        kind = "" if numbered[1] in (None, "snapshot") else f"{numbered[1]}:"
        name = f"{kind}{int(numbered[2])}"
    elif not _is_point(name):
        raise InputError(f"{one_line(name)!r} is not a point. After the @, write {FORMS}.")
    if not state.snapshots:
        raise InputError(f"{run} has no files yet: it has not got past its setup.")
    finder = _Finder(state)
    point = finder.find(name)
    if point and point.is_kept and is_usable(point):
        return point
    kept = [each for each in finder.all() if each.is_kept and is_usable(each)]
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
    raise InputError(f"{problem} The points whose files were kept are: {_listed(kept)}.")


def points_of(state: RunState) -> list[Point]:
    """`best`, `latest`, every instance that has ended and every attempt, kept or not."""
    return _Finder(state).all()


def lasting_name(state: RunState, point: Point) -> str:
    """A name that will mean the same files if the run goes on, as `best` and `latest` will not."""
    if point.name not in (BEST, LATEST):
        return point.name
    kind = "attempt:" if point.name == BEST else "instance:"
    same = (x.name for x in points_of(state) if x.snapshot == point.snapshot)
    return next((name for name in same if name.startswith(kind)), str(point.snapshot))


class _Finder:
    """Looks up points by their normal names."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self.kept = state.trees_in_use
        self._scorings = {attempt.snapshot: attempt for attempt in state.attempts}
        self._ends = {
            taken.instance: taken
            for taken in state.snapshots.values()
            if taken.instance and _has_ended(state, taken.instance)
        }

    def all(self) -> list[Point]:
        names = [BEST, LATEST, *(f"instance:{n}" for n in sorted(self._ends))]
        names += [f"attempt:{n}" for n in range(len(self._state.attempts))]
        return [point for name in names if (point := self.find(name))]

    def find(self, name: str) -> Point | None:
        state = self._state
        leader = state.lanes[state.leader]
        if name in (BEST, LATEST):
            # The last note knows what was tried after the best, and that it did not help.
            point = (
                self._scored(name, state.best) if name == BEST else self._at(name, leader.snapshot)
            )
            return point and replace(point, note=leader.note)
        kind, _, digits = name.rpartition(":")
        number = int(digits)
        if kind == "attempt":
            return self._scored(name, next(iter(state.attempts[number : number + 1]), None))
        return self._at(name, (self._ends if kind else state.snapshots).get(number))

    def _scored(self, name: str, attempt: e.Scored | None) -> Point | None:
        point = self._at(name, self._state.snapshots[attempt.snapshot]) if attempt else None
        return point and replace(point, attempt=attempt)

    def _at(self, name: str, taken: e.SnapshotTaken | None) -> Point | None:
        if taken is None:
            return None
        attempt = self._scorings.get(taken.number)
        return Point(
            name, taken.number, taken.tree, attempt, self._note_of(taken), taken.tree in self.kept
        )

    def _note_of(self, taken: e.SnapshotTaken) -> Note | None:
        """That of the instance that made these files or, if it left none, of one before it."""
        state = self._state
        lanes = [taken.lane]
        while branch := state.lanes[lanes[-1]].branch:
            lanes.append(branch.parent)
        for instance in reversed(state.instances[: taken.instance]):
            if instance.note and instance.lane in lanes and instance.started.seq < taken.seq:
                return instance.note
        return None


def _has_ended(state: RunState, number: int) -> bool:
    instance = state.instances[number - 1]
    return instance.wiped or instance.parked


def _why_absent(state: RunState, name: str) -> str:
    run = state.created.name
    kind, _, number = name.partition(":")
    if name == BEST:
        return f"{run} has no best, since nothing in it has a score."
    if kind == "instance" and 0 < int(number) <= len(state.instances):
        return f"Instance {number} of {run} has not ended, so it has left no files or note."
    return f"{run} has no {kind} {number}."


def _listed(points: list[Point]) -> str:
    """Of a long run, the latest of each kind."""
    kinds: dict[str, list[str]] = {}
    for point in points:
        kinds.setdefault(point.name.partition(":")[0], []).append(point.name)
    names = [name for same in kinds.values() for name in same[-_MOST_LISTED:]]
    more = f", and {len(points) - len(names):,} earlier ones" if len(names) < len(points) else ""
    return ", ".join(names) + more
