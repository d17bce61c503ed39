"""Starts a run where another one stood, so that several arms can go on from the same point."""

import shutil
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader, replay
from orchestrator.journal.state.run import RunState
from orchestrator.journal.state.thread import Thread, images_in
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.thinning import without_missing
from orchestrator.support.text import first_few


def _moves_on(event: e.Event) -> bool:
    """A request for a note does not: it may come between a snapshot and its score."""
    is_step = isinstance(event, e.Requested) and event.purpose in e.STEPS
    return is_step or isinstance(event, e.SnapshotTaken | e.InstanceEnded | e.InstanceParked)


def kept_snapshots(state: RunState) -> list[int]:
    """The snapshots that a run can be started from."""
    return [n for n, taken in state.snapshots.items() if taken.tree in state.trees_in_use]


def inheritance_from(source: RunFolder, snapshot: int | None = None) -> e.Inherited:
    """What `source` had at a snapshot, by default its leader's latest. Raises InputError."""
    final = replay(source.journal)
    kept = kept_snapshots(final)
    latest = final.lanes[final.leader].snapshot
    snapshot = latest.number if latest and snapshot is None else snapshot or 0
    if snapshot not in kept:
        raise InputError(f"{source.name} has no snapshot {snapshot}. It keeps: {kept or 'none'}.")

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


def copy_inherited_files(inherited: e.Inherited, target: RunFolder) -> None:
    source = Store(RunFolder(Path(inherited.run)).snapshots)
    source.share(inherited.trees, Store(target.snapshots))
    for image in images_in(inherited.conversation.messages if inherited.conversation else ()):
        target.images.mkdir(exist_ok=True)
        shutil.copy(RunFolder(Path(inherited.run)).images / image.file, target.images)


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
