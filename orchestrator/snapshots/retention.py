"""Decides which of a run's snapshots are deleted or thinned, and when that is worth the time.

A plan is made from the state on the event loop, and carried out in a thread that has the store.
"""

from collections.abc import Callable, Collection
from contextlib import suppress

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots.differences import keep_differences
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.thinning import thin

Plan = Callable[[Store], None]

# To delete anything, every listing must be read. In a small store that takes no time.
_SMALL_STORE = 8 << 20
_WORTH_READING = 0.01  # of the store's size


class Retention:
    """Remembers how far one supervisor has got with a run's store."""

    def __init__(self, folder: RunFolder) -> None:
        self.size = 0  # of the store, in bytes, when it was last changed
        self.thinned_files = 0
        self.is_too_large = False  # though nothing more can be thinned
        self._folder = folder
        self._swept = 0  # snapshots
        self._compared = 0  # snapshots
        self._size_when_swept = 0
        self._size_when_thinned = 0

    def note_size(self, store: Store) -> None:
        if self.size != store.size:
            self.size = store.size
            with suppress(OSError):  # `status` can also measure it
                self._folder.snapshots_size.write_text(f"{self.size}\n")

    def plan_sweep(self, state: RunState, in_passing: bool) -> Plan | None:
        """Deletes the snapshots that the run does not keep at all."""
        if self._swept == len(state.snapshots):
            return None
        if in_passing and not self._has_grown(self._size_when_swept):
            return None
        # The latest of last time was kept only for being the latest.
        taken = list(state.snapshots.values())[max(self._swept - 1, 0) :]
        kept = state.trees_in_use
        count = len(state.snapshots)
        if all(snapshot.tree in kept for snapshot in taken):
            self._swept = count
            self._size_when_swept = self.size
            return None
        compare = self._plan_comparing(state)

        def sweep(store: Store) -> None:
            compare(store)
            store.keep_only(kept)
            self.note_size(store)
            self._swept = count
            self._size_when_swept = self.size

        return sweep

    def plan_thinning(
        self, state: RunState, in_passing: bool, limit: int | None, in_use: Collection[str] = ()
    ) -> Plan | None:
        """Thins the store down to `limit`. The trees `in_use` stay whole too."""
        if limit is None or self.size <= limit:
            return None
        if in_passing and self.is_too_large and not self._has_grown(self._size_when_thinned):
            return None
        whole = state.whole_trees.union(in_use)
        others = _oldest_first(state)
        compare = self._plan_comparing(state)

        def thin_store(store: Store) -> None:
            compare(store)
            self.thinned_files += thin(store, whole, others, limit)
            self.note_size(store)
            self._size_when_thinned = self.size
            self.is_too_large = self.size > limit

        return thin_store

    def _has_grown(self, before: int) -> bool:
        return self.size < _SMALL_STORE or self.size - before > before * _WORTH_READING

    def _plan_comparing(self, state: RunState) -> Plan:
        """`diagnose` learns from successive snapshots what commands changed."""
        pairs = _successive_trees(state, since=self._compared)
        count = len(state.snapshots)

        def compare(store: Store) -> None:
            with suppress(OSError):  # a full disk must not stop what would make room
                for old, new in pairs:
                    keep_differences(store, old, new)
            self._compared = count

        return compare


def _oldest_first(state: RunState) -> list[str]:
    """Those that only wait to be deleted come before any that is kept."""
    graded = {attempt.snapshot: attempt.tree for attempt in state.attempts}
    taken = [
        tree for n, each in state.snapshots.items() for tree in (each.tree, graded.get(n)) if tree
    ]
    kept = state.trees_in_use
    return [*kept.difference(taken), *sorted(taken, key=kept.__contains__)]


def _successive_trees(state: RunState, since: int) -> list[tuple[str, str]]:
    """Each snapshot from number `since` on, after what its lane held before it."""
    latest = {n: lane.branch.tree for n, lane in state.lanes.items() if lane.branch}
    pairs = []
    for taken in state.snapshots.values():
        if taken.number >= since and taken.lane in latest:
            pairs.append((latest[taken.lane], taken.tree))
        latest[taken.lane] = taken.tree
    return pairs
