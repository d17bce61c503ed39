"""Finds the sandbox for a person's shell: the one that the agent is in, or a throwaway copy."""

import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from orchestrator import sandbox
from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.redaction import secret_values
from orchestrator.journal.state.run import RunState
from orchestrator.sandbox.base import (
    Backend,
    RunIdentity,
    Sandbox,
    SandboxConfig,
    SandboxDown,
    SandboxHooks,
)
from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.snapshots.overlay import Overlay
from orchestrator.snapshots.points import find_whole_point
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.thinning import without_missing
from orchestrator.snapshots.trees import check_out
from orchestrator.startup.inherit import thinned_warning
from orchestrator.support.aio import in_thread
from orchestrator.support.files import remove

Warn = Callable[[str], None]


def choose_lane(state: RunState, wanted: int | None) -> int:
    """By default the leader; or, while it waits for a round, the first lane at work."""
    lanes = [lane for lane in state.lanes.values() if not lane.closed]
    if wanted is None:
        at_work = [x.number for x in lanes if x.instance and x.instance.ended_by is None]
        return at_work[0] if state.round and at_work else state.leader
    if wanted not in (lane.number for lane in lanes):
        numbers = ", ".join(str(lane.number) for lane in lanes)
        raise InputError(f"{state.created.name} has no open lane {wanted}. It has: {numbers}.")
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

        def capture(store: Store) -> str:
            # Through a snapshot, which is the safe way to read what an agent wrote.
            return SnapshotCapture(store, self._folder.workspace(lane).resolve(), "shell").take()

        async with AsyncExitStack() as stack:
            if (self._folder.sandboxes / config.name).exists():
                with suppress(SandboxDown):  # its container has been removed
                    config = replace(config, image=await self.of_lane(lane).save())
                    stack.callback(self._backend.forget, config.image)
            yield await stack.enter_async_context(self._throwaway(config, capture))

    @asynccontextmanager
    async def copy_at(self, name: str) -> AsyncIterator[Sandbox]:
        """With the files of a point, in the sandbox as `setup` left it."""
        point = find_whole_point(self._folder, self._state, name)
        config = replace(self._config(self._state.leader), image=self._setup.base)

        def what_is_left(store: Store) -> str:
            tree, missing = without_missing(store, point.tree)
            if missing:
                self._warn(thinned_warning(f"Snapshot {point.snapshot}", missing))
            return tree

        async with self._throwaway(config, what_is_left) as copy:
            yield copy

    @asynccontextmanager
    async def _throwaway(
        self, config: SandboxConfig, choose_tree: Callable[[Store], str]
    ) -> AsyncIterator[Sandbox]:
        name = f"shell-{uuid.uuid4().hex[:8]}"

        def write(target: Path) -> None:
            scratch = target.with_name(f"{name}-store-files")
            try:  # only a supervisor may write in the run's own store
                store = Overlay(scratch, Store(self._folder.snapshots))
                check_out(store, choose_tree(store), target)
            finally:
                remove(scratch)

        image = await in_thread(self._image_at_hand, config.image)
        copy = self._backend.sandbox(
            replace(config, name=name, image=image, workspace=None),
            SandboxHooks(on_wait=self._warn),
        )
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
