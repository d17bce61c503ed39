"""Keeps what `setup` made, an image and the workspace's files, for other runs to start from."""

import asyncio
import fcntl
import socket
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec

from orchestrator import sandbox
from orchestrator.errors import OrchestrateError
from orchestrator.journal.folder import SETUPS, RunFolder
from orchestrator.sandbox.base import Backend, RunIdentity
from orchestrator.snapshots.store import Store
from orchestrator.support.files import remove, try_lock, write_whole
from orchestrator.task.sections.sandbox.kinds import SandboxKind
from orchestrator.task.sections.sandbox.spec import SandboxSpec


class SetupResult(msgspec.Struct, frozen=True):
    """What one run of `setup` made."""

    image: str
    before: str  # the workspace's tree
    after: str


class _Record(msgspec.Struct, frozen=True):
    result: SetupResult
    kind: SandboxKind
    made_in: str  # the folder that labels its image, even after a move


@dataclass(frozen=True)
class CachedSetup:
    """A folder that owns a copy of one result. Its record is written last, when it is whole."""

    path: Path

    @property
    def identity(self) -> RunIdentity:
        """It owns its image as a run does."""
        return RunIdentity("setup", self.path, self.path / "sandboxes")

    def fill(self, result: SetupResult, store: Store, kind: SandboxKind, run: RunIdentity) -> None:
        """`store` and `run` have the result now."""
        store.share([result.before, result.after], self._store)
        backend = sandbox.backend(SandboxSpec(kind=kind), self.identity)
        own = SetupResult(backend.copy_image(result.image, run), result.before, result.after)
        write_whole(self._record_file, msgspec.json.encode(_Record(own, kind, str(self.path))))

    def share_files(self, store: Store) -> SetupResult | None:
        """Put its trees in `store`. None if it is not whole, or this machine lacks its image."""
        record = self._read()
        if record is None or not self._backend(record).has(record.result.image):
            return None
        try:
            self._store.share([record.result.before, record.result.after], store)
        except FileNotFoundError:
            return None
        return record.result

    def remove(self) -> None:
        if record := self._read():
            with suppress(OrchestrateError):  # with no engine now, `clean` finds the image later
                self._backend(record).forget(record.result.image)
        remove(self._record_file)
        remove(self.path)

    @property
    def _record_file(self) -> Path:
        return self.path / "setup.json"

    @property
    def _store(self) -> Store:
        return Store(self.path / "snapshots")

    def _read(self) -> _Record | None:
        try:
            return msgspec.json.decode(self._record_file.read_bytes(), type=_Record)
        except (OSError, msgspec.DecodeError):
            return None

    def _backend(self, record: _Record) -> Backend:
        owner = replace(self.identity, folder=Path(record.made_in))
        return sandbox.backend(SandboxSpec(kind=record.kind), owner)


@dataclass(frozen=True)
class SetupCache:
    """The setups that are kept for one task. A key can have one for each machine of a cluster."""

    path: Path

    @classmethod
    def in_runs_dir(cls, runs_dir: Path, task: str) -> Self:
        return cls(runs_dir.resolve() / SETUPS / task)

    @classmethod
    def in_comparison(cls, comparison: Path, task: str) -> Self:
        return cls(RunFolder(comparison).inner / SETUPS / task)

    @property
    def comparison(self) -> Path | None:
        """The folder of the comparison that it is for."""
        holder = self.path.parent.parent
        return holder.parent if holder == RunFolder(holder.parent).inner else None

    def entries(self, key: str = "*") -> list[CachedSetup]:
        return [CachedSetup(path) for path in sorted(self.path.glob(f"{key}-*")) if path.is_dir()]

    def new_entry(self, key: str) -> CachedSetup:
        return CachedSetup(self.path / f"{key}-{uuid.uuid4().hex[:8]}")

    def clear(self) -> None:
        for entry in self.entries():
            entry.remove()

    @asynccontextmanager
    async def locked(self, on_wait: Callable[[], object]) -> AsyncIterator[None]:
        """Runs that start together wait for the first one's setup, and do not repeat it."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self._lock_file.open("ab") as file:
            if not try_lock(file.fileno(), fcntl.LOCK_EX):
                on_wait()
                while not try_lock(file.fileno(), fcntl.LOCK_EX):
                    await asyncio.sleep(0.1)
            yield

    def is_in_use(self) -> bool:
        if self.comparison and RunFolder(self.comparison).is_locked():
            return True
        with suppress(FileNotFoundError), self._lock_file.open("rb") as file:
            return not try_lock(file.fileno(), fcntl.LOCK_SH)
        return False

    @property
    def _lock_file(self) -> Path:
        return self.path / f".{socket.gethostname()}.lock"


def cached_setups(folder: Path) -> list[CachedSetup]:
    """All that a runs folder or a comparison keeps, of any task."""
    tasks = [*folder.glob(f"{SETUPS}/*"), *RunFolder(folder).inner.glob(f"{SETUPS}/*")]
    return [entry for task in sorted(tasks) for entry in SetupCache(task).entries()]
