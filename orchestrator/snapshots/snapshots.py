"""A run's snapshot store, for use from async code by several lanes at once."""

import asyncio
import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots import trees
from orchestrator.snapshots.best_folder import BestFolder
from orchestrator.snapshots.retention import Plan, Retention
from orchestrator.snapshots.store import Entry, Store
from orchestrator.snapshots.thinning import without_missing
from orchestrator.support.aio import in_thread

T = TypeVar("T")


class Snapshots:
    """Lets one thread at a time use the store. `trees` says what each operation does."""

    def __init__(self, folder: RunFolder, exclude: Sequence[str] = ()) -> None:
        self.root = folder.snapshots
        self.exclude = exclude
        self.largest_growth = 0  # the most bytes that one snapshot has added, the first aside
        self.retention = Retention(folder)
        self._store = Store(self.root)
        self._taken = 0  # snapshots
        self._lock = threading.Lock()
        self._best = BestFolder(folder)
        # The latest that each asyncio task took. It may be checking it, so it must stay whole.
        self._held: dict[asyncio.Task[object] | None, str] = {}

    def without_exclusions(self) -> "Snapshots":
        """The same store, for a snapshot of every file."""
        whole = copy.copy(self)
        whole.exclude = ()
        return whole

    @contextmanager
    def locked(self) -> Iterator[Store]:
        """This blocks, so it is for code that is already in a thread."""
        with self._lock:
            yield self._store
            self.retention.note_size(self._store)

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

    async def without_missing(self, tree: str) -> tuple[str, list[str]]:
        return await self.use(lambda store: without_missing(store, tree))

    async def take(self, read: Callable[[Store], str]) -> str:
        """Have `read` add a snapshot, and return its tree."""
        taker = asyncio.current_task()

        def add(store: Store) -> str:
            before = store.size
            tree = read(store)
            if before:
                self.largest_growth = max(self.largest_growth, store.size - before)
            held = {task: x for task, x in self._held.items() if task and not task.done()}
            self._held = held | {taker: tree}
            self._taken += 1
            return tree

        return await self.use(add)

    async def publish_best(self, state: RunState) -> None:
        def publish(store: Store) -> None:
            if state.best:  # which may have changed during the wait for the store
                self._best.publish(store, state.best.tree)
            elif state.scores_since:  # a change of settings has left the run with no best
                self._best.withdraw()

        is_outdated = not self._best.shows(state.best.tree) if state.best else state.scores_since
        if is_outdated:
            await self.use(publish)

    async def prune(self, state: RunState, in_passing: bool = False) -> None:
        """Delete the snapshots that the run no longer needs. No check may be under way.

        `in_passing`, it waits until there is enough to gain, since the agent is kept waiting.
        """
        fork = state.task.fork
        # Another lane may be in the middle of a scoring.
        if not (state.round and fork and fork.jobs > 1):
            self._held = {}
            await self._carry_out(lambda: self.retention.plan_sweep(state, in_passing))
        await self.thin(state, in_passing)

    async def thin(self, state: RunState, in_passing: bool = False) -> None:
        """Bring the store under `snapshots.max_size`. This is safe at any time."""
        limit = state.task.snapshots.max_size
        await self._carry_out(
            lambda: self.retention.plan_thinning(state, in_passing, limit, self._held.values())
        )

    async def _carry_out(self, make_plan: Callable[[], Plan | None]) -> None:
        """A plan knows nothing of a snapshot that got to the store first, and is then dropped."""
        taken = self._taken
        if plan := make_plan():
            await self.use(lambda store: plan(store) if taken == self._taken else None)
