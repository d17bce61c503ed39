"""Starts a run from an earlier `setup`: its comparison's, or the one that `setup.cache` kept."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from orchestrator.journal import events as e
from orchestrator.sandbox.base import RunIdentity, Sandbox
from orchestrator.snapshots import trees
from orchestrator.snapshots.replay import ReplayConflict, replay_changes
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.snapshots.store import Store
from orchestrator.startup.setup_cache import SetupCache, SetupResult
from orchestrator.supervisor.lane.factory import SandboxFactory
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.aio import after, in_thread
from orchestrator.support.text import one_line
from orchestrator.task.sections.sandbox.spec import SandboxSpec, Setup

# Python mends the path in a .pyc when it loads one.
_FIND_OWN_PATH = """
grep -rlF --exclude='*.pyc' -- "$WORKSPACE" . "$HOME" 2>/dev/null
find . "$HOME" -type l -lname "$WORKSPACE*" 2>/dev/null"""


@dataclass(frozen=True)
class _Place:
    cache: SetupCache
    key: str


def setup_spec(log: LaneLog) -> SandboxSpec:
    """The sandbox that `setup` runs in. What only a rehearsal may see must not reach a cache."""
    spec = log.task.setup_sandbox
    if log.run_state.created.rehearsal and log.task.setup and log.task.setup.is_cached:
        return spec.but(mounts=tuple(m for m in spec.mounts if m not in spec.rehearsal_mounts))
    return spec


class SetupReuse:
    """`workspace` is a sandbox that has the run's first files, and is never started."""

    def __init__(
        self, log: LaneLog, setup: Setup, factory: SandboxFactory, workspace: Sandbox
    ) -> None:
        self._log = log
        self._setup = setup
        self._factory = factory
        self._workspace = workspace
        # On the run's store, but its own: it must see every file, whatever the run leaves out.
        self._snapshots = Snapshots(log.folder)
        self._obstacle: str | None = None  # why this run's setup cannot be kept

    async def reuse_or_run(self, run_setup: Callable[[], Awaitable[str]]) -> str:
        """The image after setup, whose files are then in the workspace."""
        if image := await self._image_of_shared_start():
            return image
        before = await self._snapshot()
        missed = []
        async with AsyncExitStack() as locks:
            for place in await self._places(before):
                await locks.enter_async_context(place.cache.locked(self._tell_of_wait))
                if result := await self._reuse(place, before):
                    break
                missed.append(place)
            else:
                image = await run_setup()
                result = SetupResult(image, before, await self._snapshot())
            if self._obstacle:
                self._log.record(e.Warned(f"setup will run again next time: {self._obstacle}"))
                return result.image
            for place in missed:
                await self._keep(place, result)
        return result.image

    async def check_paths(self, sandbox: Sandbox) -> None:
        """Call it with the sandbox in which `setup` has just run."""
        if self._log.task.sandbox.capabilities.isolated:
            return
        found = await sandbox.run(_FIND_OWN_PATH, after(self._setup.timeout), limit=4000)
        if file := found.text.partition("\n")[0]:
            self._obstacle = (
                f"{one_line(file, 200)} holds the workspace's path, which on the host differs for "
                "each run. Use sandbox.kind: docker or bubblewrap."
            )

    async def _image_of_shared_start(self) -> str | None:
        """An arm inherits files that its shared start has set up, so it lacks only the image."""
        log = self._log
        if not (log.folder.comparison and log.run_state.inherited):
            return None
        cache = SetupCache.in_comparison(log.folder.comparison, log.task.name)
        for entry in cache.entries(_digest(None)):
            if kept := await self._snapshots.use(entry.share_files):
                return await self._factory.copy_image(kept.image, entry.identity)
        return None

    def _tell_of_wait(self) -> None:
        self._log.record(e.Busy("waiting for another run's setup"))

    async def _snapshot(self) -> str:
        tree, unreadable = await self._workspace.snapshot(self._snapshots)
        if unreadable:
            self._obstacle = f"{one_line(unreadable[0], 200)} cannot be read, so it cannot be kept."
        return tree

    async def _places(self, before: str) -> list[_Place]:
        log = self._log
        places = []
        if comparison := log.folder.comparison:  # whose terms are fixed, so only starts differ
            start = log.run_state.inherited and log.run_state.inherited.start
            cache = SetupCache.in_comparison(comparison, log.task.name)
            places.append(_Place(cache, _digest(start)))
        if self._setup.is_cached:
            files = await self._watched_files(before)
            cache = SetupCache.in_runs_dir(log.folder.runs_dir, log.task.name)
            places.append(_Place(cache, _digest([self._settings(), files])))
        return places

    def _settings(self) -> object:
        """All that the command is given. Of secrets there are only the names."""
        spec = setup_spec(self._log)
        return [
            self._workspace.config.image,
            self._setup.model_dump(mode="json", exclude={"timeout"}),
            spec.model_dump(mode="json", include={"kind", "workdir", "env", "mounts"}),
            bool(spec.gpus),
            *([spec.pod] if spec.pod else []),
        ]

    async def _watched_files(self, tree: str) -> object:
        watched = self._setup.cache if isinstance(self._setup.cache, tuple) else None
        for pattern in watched or ():
            if not await self._snapshots.matches_anything(tree, pattern):
                self._log.record(e.Warned(f"setup.cache: {pattern} matches nothing. Is it a typo?"))

        def contents(store: Store) -> list[tuple[str, int, str]]:
            store.begin()
            empty = store.add_listing({}).hex()
            store.commit()
            if watched is None:  # to mend the scorer in task.yaml must not cost the setup
                chosen = trees.graft(store, tree, empty, ["task.yaml"])
            else:
                chosen = trees.graft(store, empty, tree, watched)
            files = trees.changes(store, empty, chosen, b".git")
            return [(path, file.mode, file.ref.hex()) for path, _, file in files if file]

        return await self._snapshots.use(contents)

    async def _reuse(self, place: _Place, before: str) -> SetupResult | None:
        for entry in place.cache.entries(place.key):
            if kept := await self._snapshots.use(entry.share_files):
                break
        else:
            return None
        tree = kept.after if place.cache.comparison else await self._replay(kept, before)
        if tree is None:
            return None
        what = "this comparison's setup" if place.cache.comparison else "the cached setup"
        self._log.record(e.Busy(f"reusing {what}"))
        if tree != before:
            await self._workspace.destroy()
            await self._workspace.restore(self._snapshots, tree)
        return SetupResult(await self._factory.copy_image(kept.image, entry.identity), before, tree)

    async def _replay(self, kept: SetupResult, onto: str) -> str | None:
        """This run's files with the changes of the earlier setup, unless the two collide."""
        try:
            return await self._snapshots.use(
                lambda store: replay_changes(store, kept.before, kept.after, onto)
            )
        except ReplayConflict as path:
            why = f"it changed {one_line(str(path), 200)}, which now differs in the workspace"
            self._log.record(e.Busy(f"the cached setup cannot be used: {why}"))
            return None

    async def _keep(self, place: _Place, result: SetupResult) -> None:
        log = self._log
        if not place.cache.comparison:
            if log.run_state.inherited:  # its files were set up before, so setup may have idled
                return
            await in_thread(place.cache.clear)
        entry = place.cache.new_entry(place.key)
        run = RunIdentity.of(log.folder, log.run_state)
        kind = log.task.sandbox.kind
        await self._snapshots.use(lambda store: entry.fill(result, store, kind, run))


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:24]
