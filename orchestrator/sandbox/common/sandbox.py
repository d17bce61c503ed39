"""The operations of a sandbox. `streamed` overrides those that need a shared folder."""

import os
import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO, TypeVar

from orchestrator.sandbox.base import (
    ExecResult,
    InteractiveProcess,
    Mailbox,
    RunIdentity,
    Sandbox,
    SandboxConfig,
    SandboxDown,
    SandboxHooks,
    StartResult,
)
from orchestrator.sandbox.common.access import FolderAccess, LocalFolder
from orchestrator.sandbox.common.control_folder import ControlFolder
from orchestrator.sandbox.common.interactive import persons_variables
from orchestrator.sandbox.common.mailbox import FolderMailbox
from orchestrator.sandbox.common.runtime import Runtime
from orchestrator.sandbox.common.shell import Shell
from orchestrator.sandbox.network.access import NetworkAccess
from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.snapshots.mirror import Mirror
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.trees import check_out
from orchestrator.support.aio import StopCondition, in_thread
from orchestrator.support.files import remove
from orchestrator.task.sections.sandbox.spec import SandboxSpec

T = TypeVar("T")

LENT = "grader"  # in bin/
_PIECE = 1 << 20  # bytes of a large file


class RuntimeBackend(ABC):
    """The part of a `Backend` that makes a sandbox from a `Runtime`."""

    def __init__(self, spec: SandboxSpec, owner: RunIdentity) -> None:
        self.spec = spec
        self.owner = owner
        # A cancelled write goes on in its thread, and must end before its folder is deleted.
        self.workspace_lock = threading.Lock()
        self.mirrors: dict[str | None, Mirror] = {}  # by series

    @abstractmethod
    def runtime(self, config: SandboxConfig) -> Runtime: ...

    def files(self, runtime: Runtime) -> FolderAccess:
        return LocalFolder(runtime.folder)

    def sandbox(self, config: SandboxConfig, hooks: SandboxHooks | None = None) -> "RuntimeSandbox":
        sandbox = RuntimeSandbox(self, config, hooks)
        if config.resident:
            remove(sandbox.runtime.folder / "bin" / LENT)  # a crash may have left it
        return sandbox


class RuntimeSandbox(Shell):
    """Implements `Sandbox`, whose docstrings say what each method does."""

    def __init__(
        self, backend: RuntimeBackend, config: SandboxConfig, hooks: SandboxHooks | None
    ) -> None:
        runtime = backend.runtime(config)
        super().__init__(runtime, hooks, backend.files(runtime))
        self.config = config
        self.control = self.runtime.control
        self.mailbox: Mailbox = FolderMailbox(self._files)
        self._backend = backend
        self._capture: SnapshotCapture | None = None
        named = (config.spec or backend.spec).secret_variables.items()
        self._variables = {to: config.secrets[name] for to, name in named if name in config.secrets}
        self._network: NetworkAccess | None = None
        if isinstance(config.network, tuple):
            self._network = NetworkAccess(self, config.network, self._hooks)
            self._variables |= self._network.variables

    @property
    def workdir(self) -> str:
        return self.runtime.workdir

    async def ready(self) -> None:
        if self._network:
            await self._network.ready()
        await super().ready()

    async def run(
        self,
        command: str,
        stop: StopCondition | None = None,
        *,
        limit: int = 16_000,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        spill: bool = False,
        masked: bool = True,
    ) -> ExecResult:
        with ExitStack() as stack:
            refusals = stack.enter_context(self._network.refusals()) if self._network else []
            result = await super().run(
                command, stop, limit=limit, stdin=stdin, env=env, spill=spill, masked=masked
            )
        return replace(result, refusals=tuple(refusals))

    async def attach(self, command: str, size: os.terminal_size | None) -> InteractiveProcess:
        if not self._has_run:
            raise SandboxDown("The sandbox is not running just now. Try again in a moment.")
        variables = self._variables | persons_variables(command, size)
        return await in_thread(self.runtime.attach, variables, size)

    def close(self) -> None:
        if self._network:
            self._network.close()
        super().close()

    @contextmanager
    def acting_as(self, spec: SandboxSpec) -> Iterator[Sandbox]:
        if spec == (self.config.spec or self._backend.spec):
            yield self
            return
        hooks = replace(self._hooks, on_start=self._note_start)
        view = type(self)(self._backend, replace(self.config, spec=spec), hooks)
        view._running = self._running  # or it would end this one's commands as orphans
        view._network = self._network  # only one relay can have the port
        try:
            yield view
        finally:
            Shell.close(view)

    async def put_file(self, name: str, data: bytes | BinaryIO, protected: bool = False) -> str:
        path = f"{'bin' if protected else 'io'}/{name}"
        if isinstance(data, bytes):
            await self._files.ask(ControlFolder.put, path, data)
        else:
            await self._files.ask(ControlFolder.put, path, b"")
            while piece := await in_thread(data.read, _PIECE):
                await self._files.ask(ControlFolder.append, path, piece)
        return f"{self.control}/{path}"

    async def put_folder(self, name: str, folder: Path) -> str:
        copy = self.runtime.folder / "bin" / name
        await in_thread(remove, copy)
        await in_thread(shutil.copytree, folder, copy)
        return f"{self.control}/bin/{name}"

    async def delete_file(self, path: str) -> None:
        self._files.tell(ControlFolder.delete, str(PurePosixPath(path).relative_to(self.control)))

    async def open_log(self, name: str) -> Callable[[int], Awaitable[bytes]]:
        path = f"io/{name}"
        await self._files.ask(ControlFolder.put, path, b"", 0o666)  # its user need not be ours
        offset = 0

        async def read(most: int) -> bytes:
            nonlocal offset
            try:
                data = await self._files.ask(ControlFolder.read, path, offset, most)
            except SandboxDown:
                return b""
            offset += len(data)
            return data

        return read

    @asynccontextmanager
    async def lend_folder(self, folder: Path) -> AsyncIterator[str]:
        try:
            yield await self.put_folder(LENT, folder)
        finally:
            self._files.tell(ControlFolder.delete, f"bin/{LENT}")

    async def receive(self, source: Sandbox, paths: Sequence[str]) -> None:
        assert isinstance(source, RuntimeSandbox)
        await source.ready()
        await in_thread(self.runtime.receive, source.runtime, paths)

    async def fill_workspace(self, write: Callable[[Path], T]) -> T:
        return await self._change_workspace(write)

    async def restore(self, snapshots: Snapshots, tree: str) -> None:
        def write(folder: Path) -> None:
            with snapshots.locked() as store:
                check_out(store, tree, folder)

        if self.config.series is None:
            await self._change_workspace(write)
            return
        try:
            await self._update_mirror(snapshots, tree)
        except PermissionError:  # the last sandbox left files that only root can delete
            await self.destroy()
            await self._update_mirror(snapshots, tree)

    async def _update_mirror(self, snapshots: Snapshots, tree: str) -> None:
        mirrors = self._backend.mirrors
        if self.config.series not in mirrors:
            mirrors[self.config.series] = await in_thread(self._new_mirror)
        mirror = mirrors[self.config.series]

        def update(folder: Path) -> None:
            with snapshots.locked() as store:
                is_same_folder = mirror.update(store, tree, folder)
            if self._has_run and not is_same_folder:  # it has the old folder mounted
                self.runtime.remove()

        await self._change_workspace(update)

    def _new_mirror(self) -> Mirror:
        """Files that are the user's from the start keep their stamps when the sandbox opens."""
        if self.runtime.foreign_owner or not self.runtime.user:
            return Mirror()
        self.runtime.start()
        self.runtime.chown("user")
        info = self.runtime.workspace.stat()
        return Mirror((info.st_uid, info.st_gid))

    async def snapshot(self, snapshots: Snapshots) -> tuple[str, list[str]]:
        skipped: list[str] = []

        def capture(store: Store) -> str:
            if self._capture is None:
                workspace = self.runtime.workspace
                name = self.config.name
                self._capture = SnapshotCapture(store, workspace, name, snapshots.exclude)
            tree = self._capture.take()
            skipped.extend(self._capture.skipped)
            return tree

        if self._has_run:
            await self.chown_to_host()
        tree = await snapshots.take(capture)
        await self.chown_to_user()
        return tree, skipped

    async def start(self) -> StartResult:
        return await in_thread(self.runtime.start)

    async def start_early(self) -> None:
        if await in_thread(lambda: self.runtime.can_start_early):
            await self.start()

    async def save(self) -> str:
        return await in_thread(self.runtime.save)

    async def pause(self) -> None:
        self.close()
        shell = Shell(self.runtime, SandboxHooks(self._hooks.on_start))  # which never retries
        await _chown_and_then(shell, self.runtime.freeze)

    async def stop(self) -> None:
        self.close()
        await in_thread(self.runtime.stop)

    async def remove(self) -> None:
        if self.config.workspace is None and self.config.series is None:
            await self.destroy()
            return
        self.close()
        if self.runtime.foreign_owner and self.config.resident:
            await in_thread(self.runtime.kill)  # or its jobs could write more files as root
        if self._has_run or self.config.series is None:
            await _chown_and_then(Shell(self.runtime), self.runtime.remove)
        if mirror := self._backend.mirrors.get(self.config.series):
            await self._change_workspace(mirror.clean)  # now, rather than while a check waits

    async def destroy(self) -> None:
        self.close()
        self._backend.mirrors.pop(self.config.series, None)
        if self._has_run:
            await in_thread(self.runtime.remove)
        try:
            await self._change_workspace(remove)
        except PermissionError:  # root made files there, and only root can give them away
            offline = self._backend.runtime(replace(self.config, network=False))
            await _chown_and_then(Shell(offline), offline.remove)
            await self._change_workspace(remove)

    @property
    def _has_run(self) -> bool:
        return self.runtime.folder.exists()

    async def _change_workspace(self, change: Callable[[Path], T]) -> T:
        def alone() -> T:
            with self._backend.workspace_lock:
                return change(self.runtime.workspace)

        return await in_thread(alone)


async def _chown_and_then(shell: Shell, last_act: Callable[[], None]) -> None:
    try:
        await shell.chown_to_host()
    finally:
        shell.close()
        await in_thread(last_act)
