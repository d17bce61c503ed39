"""What a supervisor holds while it runs, shared by all lanes."""

import threading
from collections.abc import Callable
from typing import TypeVar

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state import RunState
from orchestrator.journal.writing import Journal
from orchestrator.meter.meter import Meter
from orchestrator.prompting import Templates
from orchestrator.sandbox.base import Backend, Owner
from orchestrator.snapshots.store import Store
from orchestrator.task.schema import Task
from orchestrator.waiting import in_thread

T = TypeVar("T")


class Run:
    # Set by `metering`, since importing an SDK takes a while.
    meter: Meter
    judge: Meter

    def __init__(self, journal: Journal, backend: Backend) -> None:
        self.journal, self.backend = journal, backend
        self.folder, self.state = journal.folder, journal.state
        own = [name for name, path in self.task.prompts if path]
        self.templates = Templates({name: self.folder.given(f"{name}.j2") for name in own})
        self.store = Store(self.folder.snapshots)
        self._store_lock = threading.Lock()

    @property
    def task(self) -> Task:
        return self.state.task

    async def with_store(self, work: Callable[[], T]) -> T:
        """Use the snapshot store, in a thread and alone."""

        def alone() -> T:
            with self._store_lock:
                return work()

        return await in_thread(alone)

    async def drop_unkept_snapshots(self) -> None:
        if self.state.round:  # another lane may be in the middle of a scoring
            return
        kept = self.state.trees_in_use
        await self.with_store(lambda: self.store.keep_only(kept))


def owner_of(folder: RunFolder, state: RunState) -> Owner:
    secret = (folder.path.parent, *state.task.hidden_folders.values())
    return Owner(state.created.id, folder.path, folder.sandboxes, secret)
