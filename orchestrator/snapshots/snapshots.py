"""A run's snapshot store, for use from async code by several lanes at once."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from orchestrator.journal.state.run import RunState
from orchestrator.snapshots import trees
from orchestrator.snapshots.differences import keep_differences
from orchestrator.snapshots.store import Entry, Store
from orchestrator.support.aio import in_thread

T = TypeVar("T")


class Snapshots:
    """Lets one thread at a time use the store. `trees` says what each operation does."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._store = Store(root)
        self._lock = threading.Lock()
        self._pruned = 0  # snapshots
        self._compared = 0  # snapshots

    @contextmanager
    def locked(self) -> Iterator[Store]:
        """This blocks, so it is for code that is already in a thread."""
        with self._lock:
            yield self._store

    async def use(self, work: Callable[[Store], T]) -> T:
        def alone() -> T:
            with self.locked() as store:
                return work(store)

        return await in_thread(alone)

    async def changes(self, old: str, new: str) -> list[tuple[str, Entry | None, Entry | None]]:
        return await self.use(lambda store: list(trees.changes(store, old, new)))

    async def graft(self, onto: str, source: str, patterns: Sequence[str]) -> str:
        return await self.use(lambda store: trees.graft(store, onto, source, patterns))

    async def guard(
        self, start: str, tree: str, editable: Sequence[str], protect: Sequence[str]
    ) -> str:
        return await self.use(lambda store: trees.guard(store, start, tree, editable, protect))

    async def matches_anything(self, tree: str, pattern: str) -> bool:
        return await self.use(lambda store: trees.matches_anything(store, tree, pattern))

    async def prune(self, state: RunState) -> None:
        """Delete the snapshots that the run no longer needs. No check may be under way."""
        fork = state.task.fork
        if state.round and fork and fork.jobs > 1:
            return  # another lane may be in the middle of a scoring
        if self._pruned == len(state.snapshots):
            return
        # The latest of last time was kept only for being the latest.
        taken = list(state.snapshots.values())[max(self._pruned - 1, 0) :]
        kept = state.trees_in_use
        self._pruned = len(state.snapshots)
        if all(snapshot.tree in kept for snapshot in taken):
            return
        pairs = _successive_trees(state, since=self._compared)
        self._compared = len(state.snapshots)

        def delete(store: Store) -> None:
            for old, new in pairs:  # `diagnose` learns from them what commands changed
                keep_differences(store, old, new)
            store.keep_only(kept)

        await self.use(delete)


def _successive_trees(state: RunState, since: int) -> list[tuple[str, str]]:
    """Each snapshot from number `since` on, after what its lane held before it."""
    latest = {n: lane.branch.tree for n, lane in state.lanes.items() if lane.branch}
    pairs = []
    for taken in state.snapshots.values():
        if taken.number >= since and taken.lane in latest:
            pairs.append((latest[taken.lane], taken.tree))
        latest[taken.lane] = taken.tree
    return pairs
