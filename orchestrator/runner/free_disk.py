"""`clean --snapshots`: frees the disk that a run takes and can do without."""

import os
from contextlib import suppress
from pathlib import Path

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import replay
from orchestrator.sandbox.orphans import orphaned_workspaces
from orchestrator.snapshots.retention import Retention
from orchestrator.snapshots.store import Store
from orchestrator.support.files import remove, size_of_files


def free_disk(folder: RunFolder) -> int:
    """Returns the bytes freed. Raises Occupied if the run is running."""
    lock = folder.lock()
    try:
        return sum(map(_remove_copy, orphaned_workspaces(folder))) + _thin_snapshots(folder)
    finally:
        os.close(lock)


def _remove_copy(copy: Path) -> int:
    def size() -> int:
        return sum(size_of_files(Path(folder)) for folder, _, _ in os.walk(copy))

    before = size()
    with suppress(OSError):  # what belongs to a container's root is left for `resume`
        remove(copy)
    return before - size()


def _thin_snapshots(folder: RunFolder) -> int:
    state = replay(folder.journal)
    if not state.snapshots:
        return 0
    store = Store(folder.snapshots)
    store.begin()  # which drops what a full disk cut short
    before = store.size
    retention = Retention(folder)
    retention.note_size(store)
    if sweep := retention.plan_sweep(state, in_passing=False):
        sweep(store)
    if thin := retention.plan_thinning(state, in_passing=False, limit=0):
        thin(store)
    return before - store.size
