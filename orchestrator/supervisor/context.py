"""What a supervisor holds while it runs, shared by all lanes."""

import threading
from collections.abc import Callable
from typing import TypeVar

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal
from orchestrator.meter.meter import Meter
from orchestrator.sandbox.base import Backend, RunIdentity
from orchestrator.snapshots.differences import keep_differences
from orchestrator.snapshots.store import Store
from orchestrator.support.aio import in_thread
from orchestrator.support.templates import Templates
from orchestrator.task.schema import Task

T = TypeVar("T")


class RunContext:
    """The journal, meters, sandbox backend and snapshot store of a run that is being supervised."""

    # Set by `metering`, since importing an SDK takes a while.
    meter: Meter
    judge: Meter

    def __init__(self, journal: Journal, backend: Backend) -> None:
        self.journal = journal
        self.backend = backend
        self.folder = journal.folder
        self.state = journal.state
        own = [name for name, path in self.task.prompts if path]
        self.templates = Templates({name: self.folder.given(f"{name}.j2") for name in own})
        self.store = Store(self.folder.snapshots)
        self._store_lock = threading.Lock()
        self._swept = 0  # snapshots
        self._compared = 0  # snapshots

    @property
    def task(self) -> Task:
        return self.state.task

    def with_rules(self, system: str) -> str:
        """Every system prompt passes through here, so that no custom one can drop the rules."""
        return f"{system}\n\n{self.templates.render('rules', rules=self.state.rules)}".strip()

    async def with_store(self, work: Callable[[], T]) -> T:
        """Use the snapshot store, in a thread and alone."""

        def alone() -> T:
            with self._store_lock:
                return work()

        return await in_thread(alone)

    async def drop_unkept_snapshots(self) -> None:
        """Call it only while no check is under way."""
        state = self.state
        if state.round and self.task.fork and self.task.fork.jobs > 1:
            return  # another lane may be in the middle of a scoring
        if self._swept == len(state.snapshots):
            return
        # The latest of last time was kept only for being the latest.
        taken = list(state.snapshots.values())[max(self._swept - 1, 0) :]
        kept = state.trees_in_use
        self._swept = len(state.snapshots)
        if all(snapshot.tree in kept for snapshot in taken):
            return
        pairs = _successive_trees(state, since=self._compared)
        self._compared = len(state.snapshots)

        def sweep() -> None:
            for old, new in pairs:  # `diagnose` learns from them what commands changed
                keep_differences(self.store, old, new)
            self.store.keep_only(kept)

        await self.with_store(sweep)


def _successive_trees(state: RunState, since: int) -> list[tuple[str, str]]:
    """Each snapshot from number `since` on, after what its lane held before it."""
    latest = {n: lane.branch.tree for n, lane in state.lanes.items() if lane.branch}
    pairs = []
    for taken in state.snapshots.values():
        if taken.number >= since and taken.lane in latest:
            pairs.append((latest[taken.lane], taken.tree))
        latest[taken.lane] = taken.tree
    return pairs


def owner_of(folder: RunFolder, state: RunState) -> RunIdentity:
    secret = (folder.runs_dir, *state.task.hidden_folders.values())
    return RunIdentity(state.created.id, folder.path, folder.sandboxes, secret)
