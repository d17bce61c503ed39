"""Finds the sandbox for a person's shell: the one that the agent is in, or a throwaway copy."""

import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from orchestrator import sandbox
from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import find_point
from orchestrator.journal.redaction import secret_values
from orchestrator.journal.state.run import RunState
from orchestrator.sandbox.base import Backend, RunIdentity, Sandbox, SandboxConfig, SandboxDown
from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.thinning import without_missing
from orchestrator.snapshots.trees import check_out
from orchestrator.support.aio import in_thread
from orchestrator.support.files import remove
from orchestrator.support.text import first_few

Warn = Callable[[str], None]


def choose_lane(state: RunState, wanted: int | None) -> int:
    """By default the leader; or, while it waits for a round, the first lane at work."""
    lanes = [lane for lane in state.lanes.values() if not lane.closed]
    if wanted is None:
        at_work = [x.number for x in lanes if x.instance and x.instance.ended_by is None]
        return at_work[0] if state.round and at_work else state.leader
    if wanted not in (numbers := [lane.number for lane in lanes]):
        raise InputError(
            f"{state.created.name} has no open lane {wanted}. It has: {', '.join(map(str, numbers))}."
        )
    return wanted


class RunSandboxes:
    """A run's sandboxes, from outside its supervisor. Raises InputError if it has none yet."""

    def __init__(self, folder: RunFolder, state: RunState, warn: Warn) -> None:
        if not (state.setup and state.snapshots):
            raise InputError(f"{folder.name} has no sandbox yet: it has not got past its setup.")
        self._folder = folder
        self._state = state
        self._setup = state.setup
        self._warn = warn
        self._backend: Backend = sandbox.backend(state.task.sandbox, RunIdentity.of(folder, state))

    def of_lane(self, lane: int) -> Sandbox:
        """The agent's own. Starting and ending it are the supervisor's business."""
        return self._backend.sandbox(self._config(lane))

    def _config(self, lane: int) -> SandboxConfig:
        task = self._state.task
        return SandboxConfig(
            f"lane-{lane}",
            self._state.lanes[lane].image or self._setup.base,
            self._folder.workspace(lane),
            task.sandbox.network,
            secrets=secret_values(task),
        )

    @asynccontextmanager
    async def copy_of_lane(self, lane: int) -> AsyncIterator[Sandbox]:
        """With the files as the run left them, and what the agent installed if that was kept."""
        config = self._config(lane)

        def write(target: Path) -> None:
            scratch = target.with_name(f"{target.name}-store")
            try:  # a snapshot is the one way in which an agent's files are read safely
                store = Store(scratch)
                workspace = self._folder.workspace(lane).resolve()
                check_out(store, SnapshotCapture(store, workspace, "shell").take(), target)
            finally:
                remove(scratch)

        async with AsyncExitStack() as stack:
            if (self._folder.sandboxes / config.name).exists():
                with suppress(SandboxDown):  # its container has been removed
                    config = replace(config, image=await self.of_lane(lane).save())
                    stack.callback(self._backend.forget, config.image)
            yield await stack.enter_async_context(self._throwaway(config, write))

    @asynccontextmanager
    async def copy_at(self, name: str) -> AsyncIterator[Sandbox]:
        """With the files of a point, in the sandbox as `setup` left it."""
        point = find_point(self._state, name)
        source = Store(self._folder.snapshots)
        config = replace(self._config(self._state.leader), image=self._setup.base)

        def write(target: Path) -> None:
            check_out(source, point.tree, target)

        async with self._throwaway(config, write) as copy:
            yield copy

    @asynccontextmanager
    async def _throwaway(
        self, config: SandboxConfig, write: Callable[[Path], None]
    ) -> AsyncIterator[Sandbox]:
        image = await in_thread(self._image_at_hand, config.image)
        name = f"shell-{uuid.uuid4().hex[:8]}"
        copy = self._backend.sandbox(replace(config, name=name, image=image, workspace=None))
        try:
            await copy.fill_workspace(write)
            await copy.ready()
            yield copy
        finally:
            with suppress(SandboxDown):  # `clean` gets it
                await copy.destroy()

    def _image_at_hand(self, wanted: str) -> str:
        for image in (wanted, self._setup.base):
            if self._backend.has(image):
                return image
        if self._state.task.setup:
            self._warn("The image that `setup` made was not kept, so what it installed is missing.")
        if self._backend.has(self._setup.image):
            return self._setup.image
        return self._backend.image(self._warn)
