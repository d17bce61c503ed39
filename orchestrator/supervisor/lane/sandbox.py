"""The sandbox in which a lane's agent works."""

import asyncio
from contextlib import suppress

from orchestrator.journal import events as e
from orchestrator.sandbox.base import Sandbox, SandboxConfig, SandboxDown, StartResult
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lane.factory import SandboxFactory
from orchestrator.supervisor.lane.job_freezer import JobFreezer
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.series import SandboxSeries
from orchestrator.supervisor.lane.services import Services
from orchestrator.support.templates import message
from orchestrator.task.sections.checks import Place
from orchestrator.task.sections.sandbox.spec import SandboxSpec

_LONGEST_PAUSING = 30  # seconds; an engine that hangs must not hold up Ctrl-C


class LaneSandbox:
    """Snapshots, saves, pauses and replaces a lane's sandbox, and journals what it did."""

    def __init__(self, log: LaneLog, factory: SandboxFactory, snapshots: Snapshots) -> None:
        self.log = log
        self.factory = factory
        self._services = Services(log, factory)
        self._snapshots = snapshots
        self._has_started_services = False
        self._current: Sandbox | None = None
        self._skipped: set[str] = set()
        self._series: dict[str, SandboxSeries] = {}
        self.jobs = JobFreezer(log, lambda: self.current)
        log.journal.job_freezers[log.number] = self.jobs.frozen

    @property
    def current(self) -> Sandbox:
        """Do not keep it beyond an instance, since `rebuild` replaces it."""
        if self._current is None:
            log = self.log
            config = SandboxConfig(
                f"lane-{log.number}",
                log.state.image or log.base_image,
                log.folder.workspace(log.number),
                log.task.sandbox.network,
                resident=True,
            )
            self._current = self.factory.create(config, self._on_restart)
        return self._current

    async def ready(self) -> None:
        """Return once a command could run, with the entrypoint started. Free while it is up."""
        await self.current.ready()
        if not self._has_started_services:
            await self._services.start_for_agent(self.current)
            self._has_started_services = True

    async def start_services_in(self, sandbox: Sandbox, where: Place, spec: SandboxSpec) -> None:
        """Give a check's sandbox what the entrypoint gives this one."""
        if where in ("copy", "live"):
            await self.ready()
        await self._services.start_for_check(sandbox, where, spec, self.current)

    def series(self, check: str) -> SandboxSeries:
        """The sandboxes in which `score` or `done` runs."""
        if check not in self._series:
            blank = self.factory.temporary_config(check, self.log.base_image, network=False)
            self._series[check] = SandboxSeries(self.factory, blank)
        return self._series[check]

    async def close_series(self) -> None:
        """Also those that this supervisor has not used, since a crash may have left them."""
        for check in ("score", "done"):
            await self.series(check).close()

    def _on_restart(self, result: StartResult) -> None:
        self._has_started_services = False
        if self.log.state.spent.steps and not self.log.state.restored:
            self.log.notify(message("notices", f"sandbox_{result}"))

    async def snapshot(self) -> e.SnapshotTaken:
        tree, unreadable = await self.current.snapshot(self._snapshots)
        if skipped := sorted(set(unreadable) - self._skipped):
            self._skipped.update(skipped)
            self.log.record(e.Warned(f"Snapshots leave out what cannot be read: {skipped[:3]}"))
        taken = self.log.record(e.SnapshotTaken(len(self.log.run_state.snapshots), tree))
        await self._snapshots.thin(self.log.run_state, in_passing=True)
        return taken

    async def save(self) -> str:
        """An image of all that is outside the workspace."""

        async def attempt() -> str:
            await self.current.ready()
            return await self.current.save()

        return await self.factory.retry_while_down(attempt)

    async def pause(self) -> None:
        """Jobs are frozen rather than ended: they use no time that the budget does not count."""
        with suppress(SandboxDown, OSError):
            async with asyncio.timeout(_LONGEST_PAUSING):
                await self.current.pause()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_PAUSING):
                await self.close_series()

    async def restart(self) -> None:
        """Apply a changed task's settings, keeping all files. After a crash, it is done again."""
        log = self.log
        earlier = log.state.image
        await self.forget_missing_image()
        retry = self.factory.retry_while_down
        is_new = await retry(self.current.start) == "created"
        if log.task.sandbox.capabilities.images and not is_new:
            log.record(e.Busy("saving what is installed in the sandbox"))
            log.record(e.SandboxSaved(await retry(self.current.save)))
        self._on_restart("created" if is_new else "restarted")
        await retry(self.current.stop)
        self.jobs.forget()
        self._current = None
        await retry(self.current.start)  # here, or it would be reported as a loss of files
        log.record(e.SandboxRestarted())
        await self.delete_if_unused(earlier)

    async def forget_missing_image(self) -> None:
        """If the lane's own image has been cleaned away, fall back on the one from setup."""
        log = self.log
        image = log.state.image
        if image and image != log.base_image and not await self.factory.has_image(image):
            log.record(e.SandboxSaved(log.base_image))

    async def delete_if_unused(self, image: str | None) -> None:
        log = self.log
        shared = {branch.image for forked in log.run_state.rounds for branch in forked.branches}
        if image and image not in {log.state.image, log.base_image, *shared}:
            await self.factory.delete_image(image)

    async def discard(self) -> None:
        """Remove the sandbox and its workspace. The next use of `current` makes new ones."""
        await self.factory.retry_while_down(self.current.destroy)
        self.jobs.forget()
        self._current = None

    async def rebuild(self, tree: str, image: str) -> None:
        """Start again from a snapshot and an image. After a crash, it is simply done again."""
        discarded = self.current
        await self.discard()
        await discarded.restore(self._snapshots, tree)
        self.log.record(e.Restored(tree, image))
        await self.ready()

    async def restore_best(self) -> None:
        tree = await self.with_first_history(self.log.state.best_tree)
        await self.rebuild(tree, self.log.base_image)

    async def with_first_history(self, tree: str | None) -> str:
        """With .git as at the start, since its commits, stash and reflog hold discarded work."""
        start = self.log.run_state.starting_snapshot
        assert start
        return await self._snapshots.graft(tree or start.tree, start.tree, ["**/.git"])


class LaneSandboxes:
    """The sandboxes of a run's lanes, by lane number."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._made: dict[int, LaneSandbox] = {}

    def __getitem__(self, number: int) -> LaneSandbox:
        if number not in self._made:
            log = LaneLog(self._run.journal, number)
            factory = SandboxFactory(log, self._run.backend)
            self._made[number] = LaneSandbox(log, factory, self._run.snapshots)
        return self._made[number]

    @property
    def leader(self) -> LaneSandbox:
        return self[self._run.state.leader]

    @property
    def in_use(self) -> list[LaneSandbox]:
        """Those that may exist in the engine."""
        lanes = self._run.state.lanes
        return [self[number] for number, lane in lanes.items() if lane.image and not lane.closed]
