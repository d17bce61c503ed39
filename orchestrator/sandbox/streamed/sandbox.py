"""The operations of a sandbox that differ when it shares no folder with this machine."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar
from weakref import WeakValueDictionary

from orchestrator.sandbox.base import RunIdentity, SandboxConfig, SandboxHooks
from orchestrator.sandbox.common.control_folder import ControlFolder
from orchestrator.sandbox.common.runtime import Runtime, workspace_on_host
from orchestrator.sandbox.common.sandbox import LENT, RuntimeBackend, RuntimeSandbox
from orchestrator.sandbox.streamed.containers import Containers, workspace_name
from orchestrator.sandbox.streamed.remote_folder import RemoteFolder
from orchestrator.sandbox.streamed.runtime import SidecarLink, StreamedRuntime
from orchestrator.sandbox.streamed.workspace import WorkspaceCopy
from orchestrator.snapshots.mirror import Mirror
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.support.aio import in_thread
from orchestrator.task.sections.sandbox.spec import SandboxSpec

T = TypeVar("T")


class StreamedBackend(RuntimeBackend):
    """Makes streamed sandboxes on any engine that can provide `Containers`."""

    def __init__(
        self,
        spec: SandboxSpec,
        owner: RunIdentity,
        containers: Callable[[SandboxConfig], Containers],
    ) -> None:
        super().__init__(spec, owner)
        self._containers = containers
        self._links: defaultdict[str, SidecarLink] = defaultdict(SidecarLink)  # by sandbox
        self._copies: dict[str, WorkspaceCopy] = {}  # by workspace
        # The agent's sandbox on each workspace.
        self.residents: WeakValueDictionary[Path, StreamedRuntime] = WeakValueDictionary()

    def runtime(self, config: SandboxConfig) -> StreamedRuntime:
        owner = self.owner
        name = workspace_name(config, owner)
        if name not in self._copies:
            folder = workspace_on_host(config, owner)
            self._copies[name] = WorkspaceCopy(folder, owner.store, name)
        link = self._links[config.name]
        spec = config.spec or self.spec
        containers = self._containers(config)
        return StreamedRuntime(config, spec, owner, containers, link, self._copies[name])

    def files(self, runtime: Runtime) -> RemoteFolder:
        return RemoteFolder(self._links[runtime.config.name].current)

    def sandbox(
        self, config: SandboxConfig, hooks: SandboxHooks | None = None
    ) -> "StreamedSandbox":
        sandbox = StreamedSandbox(self, config, hooks)
        if config.resident:
            self.residents[sandbox.runtime.workspace] = sandbox.runtime
        return sandbox


class StreamedSandbox(RuntimeSandbox):
    """Implements `Sandbox`. An operation that needs the link waits for it, as `ready` does."""

    runtime: StreamedRuntime
    _backend: StreamedBackend

    def __init__(
        self, backend: StreamedBackend, config: SandboxConfig, hooks: SandboxHooks | None
    ) -> None:
        super().__init__(backend, config, hooks)
        self._snapshotting = asyncio.Lock()  # one must not write the copy while another reads it

    async def put_file(self, name: str, data: bytes | BinaryIO, protected: bool = False) -> str:
        put = super().put_file
        start = 0 if isinstance(data, bytes) else data.tell()

        def attempt() -> Awaitable[str]:
            if not isinstance(data, bytes):
                data.seek(start)
            return put(name, data, protected)

        return await self._when_linked(attempt)

    async def put_folder(self, name: str, folder: Path) -> str:
        await self._hooks.retry(partial(in_thread, self.runtime.put_folder, f"bin/{name}", folder))
        return f"{self.control}/bin/{name}"

    @asynccontextmanager
    async def lend_folder(self, folder: Path) -> AsyncIterator[str]:
        link = self.runtime.link
        link.is_lending = True
        try:
            yield await self.put_folder(LENT, folder)
        finally:
            link.is_lending = False  # first, so that if this call is lost, the next link does it
            self._files.tell(ControlFolder.delete, f"bin/{LENT}")

    async def open_log(self, name: str) -> Callable[[int], Awaitable[bytes]]:
        return await self._when_linked(partial(super().open_log, name))

    async def wipe(self) -> None:
        await self._when_linked(super().wipe)

    async def snapshot(self, snapshots: Snapshots) -> tuple[str, list[str]]:
        async with self._snapshotting:
            skipped = await self._pull(snapshots.exclude)
            tree, unreadable = await super().snapshot(snapshots)
        return tree, [*skipped, *unreadable]

    async def _pull(self, exclude: Sequence[str]) -> list[str]:
        on_workspace = [self._backend.residents.get(self.runtime.workspace), self.runtime]
        started = next((x for x in on_workspace if x and x.folder.exists()), None)
        pull = partial(in_thread, (started or self.runtime).pull, exclude)
        try:
            skipped: list[str] = await self._hooks.retry(pull)
        finally:
            if not (started or self.config.resident) and self._has_run:  # just for this
                await in_thread(self.runtime.remove)
        return skipped

    async def start_early(self) -> None:
        if await in_thread(lambda: self.runtime.can_start_early):
            await in_thread(self.runtime.start_without_files)

    async def pause(self) -> None:
        self.close()
        await in_thread(self._pause)

    def _pause(self) -> None:
        runtime = self.runtime
        try:
            runtime.freeze()
            if self._has_run:
                runtime.pull(self.config.exclude)
                runtime.copy.note_pause()
        finally:
            runtime.link.close()

    async def remove(self) -> None:
        runtime = self.runtime
        is_the_runs = self.config.workspace is not None
        if is_the_runs and runtime.copy.was_pushed:  # perhaps only to the sandbox of the setup
            self.close()
            await in_thread(runtime.freeze)  # or its jobs could write more files
            await in_thread(runtime.pull, () if self.config.resident else self.config.exclude)
        await super().remove()
        if is_the_runs and self.config.resident:  # after a setup, the agent's sandbox needs it
            await in_thread(self._delete_volume)

    async def destroy(self) -> None:
        await super().destroy()
        await in_thread(self._delete_volume)

    def _delete_volume(self) -> None:
        self.runtime.copy.forget()
        self.runtime.containers.delete_workspace()

    async def _change_workspace(self, change: Callable[[Path], T]) -> T:
        self.close()  # the next channel starts by pushing the change
        await in_thread(self.runtime.copy.become_original)
        return await super()._change_workspace(change)

    def _new_mirror(self) -> Mirror:
        return Mirror(hides_reads=False)  # only we read it, and the sidecar resets the volume

    async def _when_linked(self, operation: Callable[[], Awaitable[T]]) -> T:
        async def attempt() -> T:
            await in_thread(self.runtime.reach_sidecar)
            return await operation()

        result: T = await self._hooks.retry(attempt)
        return result
