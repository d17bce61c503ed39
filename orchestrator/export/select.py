"""Chooses the work to export, and finds what its owner should know about it."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.export.files import Files, differing, files_of
from orchestrator.export.warnings import warning_about
from orchestrator.journal.confirmation import confirmation_of
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import BEST, LATEST, Point, normal_name
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.snapshots.overlay import Overlay
from orchestrator.snapshots.points import find_whole_point
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.thinning import without_missing
from orchestrator.snapshots.trees import guard
from orchestrator.support.patterns import descend, split
from orchestrator.support.units import format_score
from orchestrator.task.sections.types import is_url


@dataclass
class SelectedWork:
    """The snapshot to export, with its label and the warnings that go with it."""

    state: RunState
    store: Store
    tree: str  # the files to export
    left: str  # the workspace as the agent left it, with its .git
    label: str
    warnings: list[str]

    @property
    def start(self) -> str:
        return self.state.snapshots[0].tree

    @property
    def source(self) -> Path | None:
        """The user's folder that the run was copied from."""
        source = self.state.task.workspace.source
        return Path(source).resolve() if source and not is_url(source) else None

    @cached_property
    def start_files(self) -> Files:
        return files_of(self.store, self.start)

    @cached_property
    def files(self) -> Files:
        return files_of(self.store, self.tree)

    @cached_property
    def changed(self) -> set[bytes]:
        return differing(self.start_files, self.files)

    @cached_property
    def put_back(self) -> set[bytes]:
        """What the agent changed and the scorer never saw."""
        return differing(files_of(self.store, self.left), self.files)


def choose(folder: RunFolder, state: RunState, text: str | None, temporary: Path) -> SelectedWork:
    """The work at the point `text`. By default it is the best or, with no score, the latest."""
    if not state.snapshots:
        raise InputError(f"{folder.name} has no work to export: it has not got past its setup.")
    store = Overlay(temporary / "store", Store(folder.snapshots))
    name = normal_name(text) if text is not None else BEST if state.best else LATEST
    if name == LATEST:
        work = _latest(folder, state, store)
    elif name == BEST and state.best:
        work = _best(folder, state, store)
    else:
        work = _at_point(folder, state, store, find_whole_point(folder, state, name))
    work.warnings += _unguarded_changes(work)
    work.warnings += warning_about(
        "snapshots.exclude keeps these out of the export",
        map(str.encode, state.task.snapshots.exclude),
    )
    return work


def _best(folder: RunFolder, state: RunState, store: Store) -> SelectedWork:
    best = state.best
    assert best
    label = f"The best work of {_name(folder, state)}, which scored {format_score(best.value)}"
    work = SelectedWork(state, store, best.tree, state.snapshots[best.snapshot].tree, label, [])
    confirmation = confirmation_of(state)
    if confirmation and confirmation.verdict and not confirmation.gain_stands:
        work.warnings.append(confirmation.verdict)
    if best.by == "baseline":
        work.warnings.append("Nothing beat the baseline. --latest gives what the agent did.")
    return _as_scored(work)


def _at_point(folder: RunFolder, state: RunState, store: Store, point: Point) -> SelectedWork:
    """An attempt is exported as it was scored, and any other point as the agent left it."""
    tree, missing = without_missing(store, point.tree)
    label = f"The work of {_name(folder, state)} at {point.label}"
    lost = map(str.encode, missing)
    warnings = warning_about("These were deleted to save disk, and are missing", lost)
    work = SelectedWork(state, store, tree, tree, label, warnings)
    score = state.task.score
    if not (point.is_attempt and point.attempt and score):
        return _as_left(work)
    work.tree = guard(store, work.start, tree, score.editable, score.protect)
    value = point.attempt.value
    work.label += (
        ", which failed to score" if value is None else f", which scored {format_score(value)}"
    )
    if point.attempt.seq < state.scores_since:
        work.label += " before the settings changed"
    return _as_scored(work)


def _as_scored(work: SelectedWork) -> SelectedWork:
    score = work.state.task.score
    assert score
    work.warnings += warning_about(
        "The agent changed files that scoring guards. They are exported as they were scored, "
        "without its changes",
        work.put_back,
    )
    if score.where != "clean":
        work.warnings.append(
            f"With score.in: {score.where}, the score may depend on what the agent installed or "
            "left running, which is not exported."
        )
    return work


def _latest(folder: RunFolder, state: RunState, store: Store) -> SelectedWork:
    # The last snapshot lags behind the workspace while a run goes on, and after a crash.
    leader = state.lanes[state.leader]
    workspace = folder.workspace(leader.number)
    if workspace.is_dir() and not workspace.is_symlink():
        capture = SnapshotCapture(store, workspace, "export", state.task.snapshots.exclude)
        tree = capture.take()
        unread = map(str.encode, capture.skipped)
        warnings = warning_about("These could not be read, and are missing from the export", unread)
    else:
        tree = (leader.snapshot or state.snapshots[0]).tree
        warnings = [f"{workspace} is gone, so this is its last snapshot."]
    if state.round:
        warnings.append(
            f"Round {state.round.round} is not decided, so this is the work of lane "
            f"{leader.number}, from before it forked."
        )
    if folder.is_locked():
        warnings.append("The run is going on, so a file may have been caught half written.")

    label = f"The latest work of {_name(folder, state)}"
    return _as_left(SelectedWork(state, store, tree, tree, label, warnings))


def _as_left(work: SelectedWork) -> SelectedWork:
    state = work.state
    if score := state.task.score:
        graded = guard(work.store, work.start, work.tree, score.editable, score.protect)
        guarded = differing(files_of(work.store, graded), work.files)
        work.warnings += warning_about(
            "This includes the agent's changes to files that scoring guards", guarded
        )
        attempt = next((a for a in reversed(state.comparable_attempts) if a.tree == graded), None)
        if attempt and attempt.value is not None and not guarded:
            work.label += f", which scored {format_score(attempt.value)}"
        else:
            work.label += ", which has no score as it stands"
    return work


def _name(folder: RunFolder, state: RunState) -> str:
    return f"rehearsal {folder.name}" if state.created.rehearsal else folder.name


def _unguarded_changes(work: SelectedWork) -> list[str]:
    """Changes that no guard undid, and that could bend a check in the user's repository."""
    task = work.state.task
    source = work.source
    hidden = [path.resolve() for path in task.private_folders]
    guarded = [str(p.relative_to(source)) for p in hidden if source and p.is_relative_to(source)]
    guarded += task.done.protect if task.done else ()
    warnings = warning_about(
        "This includes the agent's changes under done.protect, or where a hidden folder belongs",
        _matching(guarded, work.changed),
    )
    if task.done and task.done.editable:
        warnings += warning_about(
            "This includes the agent's changes outside done.editable, which the check never saw",
            work.changed.difference(_matching(task.done.editable, work.changed)),
        )
    if task.score and not task.score.editable:
        named = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", task.score.command)}
        warnings += warning_about(
            "The agent changed files that score.command names, so check that the score is honest",
            work.changed.intersection(map(os.fsencode, named)),
        )
        if work.changed and not (task.score.protect or task.score.hidden):
            warnings.append("The task guards no file, so the agent could have changed its scorer.")
    links = [path for path in work.changed if _leads_out(path, work.files)]
    return warnings + warning_about("The agent made symlinks that lead out of the workspace", links)


def _matching(patterns: Sequence[str], paths: Iterable[bytes]) -> list[bytes]:
    top = split(patterns)
    return [path for path in paths if () in reduce(descend, os.fsdecode(path).split("/"), top)]


def _leads_out(path: bytes, files: Files) -> bool:
    if path not in files or not stat.S_ISLNK(files[path].mode):
        return False
    target = os.path.normpath(os.path.join(os.path.dirname(path), files[path].ref))
    return target.split(b"/")[0] in (b"", b"..")
