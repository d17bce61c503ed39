"""`clean --snapshots`: frees the disk that a run takes and can do without."""

import os

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import replay
from orchestrator.snapshots.retention import Retention
from orchestrator.snapshots.store import Store


def free_disk(folder: RunFolder) -> int:
    """Thin every snapshot that may be thinned. Returns the bytes freed. Raises Occupied."""
    lock = folder.lock()
    try:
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
    finally:
        os.close(lock)
