"""Starts a run where another one stood: a branch, a scheduled night, or a comparison's arm."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import LATEST, Point, find_point, find_run_and_point, lasting_name
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.lane import Note
from orchestrator.journal.state.run import RunState
from orchestrator.journal.state.thread import Thread, images_in
from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.snapshots.points import find_whole_point
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.thinning import without_missing
from orchestrator.snapshots.trees import matches_anything
from orchestrator.startup.workspace.git import git
from orchestrator.support.failpoints import crash_point
from orchestrator.support.text import first_few
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import is_url


def _moves_on(event: e.Event) -> bool:
    """A request for a note does not: it may come between a snapshot and its score."""
    is_step = isinstance(event, e.Requested) and event.purpose in e.STEPS
    return is_step or isinstance(event, e.SnapshotTaken | e.InstanceEnded | e.InstanceParked)


def branch_from(
    written: str | None, task: Task, runs_dir: Path, rehearse: bool, with_note: bool
) -> e.Inherited | None:
    """What `run --from RUN[@POINT]` gives a run of `task`, if it was given. Raises InputError."""
    if written is None:
        if not with_note:
            raise InputError("--without-note leaves behind another run's note. Add --from RUN.")
        return None
    source, text = find_run_and_point(written, runs_dir)
    state = JournalReader(source.journal, skim=True).read()
    refuse_rehearsal(source, state, rehearse)
    point = find_whole_point(source, state, text)
    parent = as_parent(source, state, point, with_note)
    parent = replace(parent, exposed=_exposed_folders(source, state, task))
    warnings = list(_left_behind(parent, state, task))
    leader = state.lanes[state.leader]
    if point.name == LATEST and state.round:
        warnings.append(
            f"Round {state.round.round} of {source.name} is not decided, so this run starts from "
            "its files as they were before it forked."
        )
    elif point.name == LATEST and leader.instance and not leader.instance.parked:
        parent = replace(parent, point=LATEST, score=None, live_lane=leader.number)
        warnings.append(
            f"Instance {leader.instance.number} of {source.name} has not ended, so the note does "
            "not cover its work, and a file may have been caught half written."
        )
    return e.Inherited(
        run=str(source.path),
        snapshot=point.snapshot,
        start=state.snapshots[0].tree,
        best=None,
        tree=point.tree,
        conversation=None,
        parent=replace(parent, warnings=tuple(warnings)),
        is_merged=True,
    )


def refuse_rehearsal(source: RunFolder, state: RunState, rehearse: bool) -> None:
    if state.created.rehearsal and not rehearse:
        raise InputError(f"{source.name} is a rehearsal. Start from a real run, or --rehearse.")


def as_parent(source: RunFolder, state: RunState, point: Point, with_note: bool) -> e.Parent:
    """All that a child needs to know of `source`, which may be deleted afterwards."""
    note = point.note.text if point.note else state.given_notes
    return e.Parent(
        id=state.created.id,
        name=source.name,
        point=lasting_name(state, point),
        goal=_goal_of(point.note, state),
        workspace=state.task.workspace.source,
        score=point.attempt.value if point.attempt else None,
        note=note if with_note else "",
    )


def _goal_of(note: Note | None, state: RunState) -> str:
    """The goal that the note was written for, which `resume --set` may have changed since."""
    if note is None and state.parent and state.parent.note:
        return state.parent.goal
    own = (x.seq for x in state.snapshots.values() if note and x.instance == note.number)
    return state.goal_at(max(own, default=state.latest.seq))


def _exposed_folders(source: RunFolder, state: RunState, task: Task) -> tuple[str, ...]:
    """This task's private folders that the parent got, as files or in git. Raises InputError."""
    top = task.workspace.source or state.task.workspace.source
    known = _private_paths(state.task, state.task.workspace.source)
    history = ("--literal-pathspecs", "log", "--no-show-signature", "-n1", "--all", "--format=%H")
    exposed = tuple(
        path
        for path in sorted(_private_paths(task, top) - known)
        if matches_anything(Store(source.snapshots), state.snapshots[0].tree, path)
        or (top and shutil.which("git") and git(Path(top), *history, "--", path, check=False))
    )
    if exposed and not task.workspace.source:
        raise InputError(
            f"The first files of {source.name} hold {first_few(exposed)}, which this task keeps "
            "from the agent. Give this task a workspace, so that it does not start from those."
        )
    return exposed


def _private_paths(task: Task, source: str | None) -> set[str]:
    if source is None or is_url(source):
        return set()
    top = Path(source).resolve()
    folders = (folder.resolve() for folder in task.private_folders)
    return {str(folder.relative_to(top)) for folder in folders if top in folder.parents}


def _left_behind(parent: e.Parent, state: RunState, task: Task) -> Iterator[str]:
    if parent.exposed:
        yield (
            f"The agent of {parent.name} could read {first_few(parent.exposed)}, which this task "
            "keeps from it, so that run's git history is left behind. Check that its files and "
            "note give nothing away."
        )
    if excluded := state.task.snapshots.exclude:
        yield f"The snapshots of {parent.name} leave out {first_few(excluded)}."
    if rules := [rule for rule in state.pinned if rule not in task.rules]:
        yield (
            f"The rules that were pinned in {parent.name} do not hold here unless you add them to "
            f"this task: {first_few(rules)}"
        )
    tasks = (state.created.task, *(change.task for change in state.changes))
    had = {name for each in tasks for name in Task.model_validate(each).sandbox.secrets}
    if names := sorted(had - set(task.sandbox.secrets)):
        yield (
            f"The agent of {parent.name} had the secrets {first_few(names)}, which this task does "
            "not name. If it wrote one in a file, it is not masked in this run."
        )


def inheritance_from(source: RunFolder, snapshot: int | None = None) -> e.Inherited:
    """What `source` had at a snapshot, by default its leader's latest. Raises InputError."""
    final = JournalReader(source.journal, skim=True).read()
    snapshot = find_point(final, None if snapshot is None else str(snapshot)).snapshot

    reader = JournalReader(source.journal)
    threads = dict[int, Thread]()
    for event in reader.events():
        state = reader.state
        taken = state.snapshots.get(snapshot)
        # Read on past the snapshot, to its score and to the answer of the call that asked for it.
        if taken and taken.lane == event.lane and taken is not event and _moves_on(event):
            break
        if isinstance(event, e.ThreadOpened) and event.purpose == "work":
            threads[event.lane] = state.threads[state.threads_opened]
    state = reader.state
    taken = state.snapshots[snapshot]
    thread = threads.get(taken.lane)
    return e.Inherited(
        run=str(source.path),
        snapshot=snapshot,
        start=state.snapshots[0].tree,
        best=state.snapshots[state.best_of_all.snapshot].tree if state.best_of_all else None,
        tree=taken.tree,
        conversation=thread.as_it_stood() if thread else None,
    )


def copy_inherited_files(inherited: e.Inherited, target: RunFolder) -> e.Inherited:
    """Returns `inherited`, with the tree that was copied. Raises InputError."""
    source = RunFolder(Path(inherited.run))
    store = Store(target.snapshots)
    parent = inherited.parent
    try:
        Store(source.snapshots).share(inherited.trees, store)
    except FileNotFoundError:
        raise InputError(
            f"{source.name} lost those files while they were being copied. If it is running, it "
            "has moved on: try again, or name an instance that has ended, as in @instance:1."
        ) from None
    crash_point("inherit")
    if parent and parent.live_lane:
        inherited = _with_workspace(inherited, parent, source, store)
    for image in images_in(inherited.conversation.messages if inherited.conversation else ()):
        target.images.mkdir(exist_ok=True)
        shutil.copy(source.images / image.file, target.images)
    return inherited


def _with_workspace(
    inherited: e.Inherited, parent: e.Parent, source: RunFolder, store: Store
) -> e.Inherited:
    """The last snapshot lags behind the workspace while a run goes on, and after a crash."""
    assert parent.live_lane
    workspace = source.workspace(parent.live_lane)
    if workspace.is_symlink() or not workspace.is_dir():
        warning = f"{workspace} is gone, so this run starts from its last snapshot."
        return replace(inherited, parent=replace(parent, warnings=(warning, *parent.warnings)))
    exclude = JournalReader(source.journal, skim=True).read().task.snapshots.exclude
    capture = SnapshotCapture(store, workspace, "parent", exclude)
    tree = capture.take()
    if capture.skipped:
        warning = f"These files of {source.name} could not be read: {first_few(capture.skipped)}."
        parent = replace(parent, warnings=(*parent.warnings, warning))
    return replace(inherited, tree=tree, parent=parent)


def thinning_warnings(inherited: e.Inherited, target: RunFolder) -> list[str]:
    """What the snapshots in `target`, to which they have been copied, lost before that."""
    name = f"{Path(inherited.run).name}@{inherited.snapshot}"
    trees = {inherited.best: f"The best attempt up to {name}", inherited.tree: f"Snapshot {name}"}
    return [
        thinned_warning(label, missing)
        for tree, label in trees.items()
        if tree and (missing := without_missing(Store(target.snapshots), tree)[1])
    ]


def thinned_warning(label: str, missing: list[str]) -> str:
    return f"{label} was thinned to save disk, so it is used without: {first_few(missing)}."
