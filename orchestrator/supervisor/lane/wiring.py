"""One workspace with its sandbox, in the hands of a supervisor."""

import asyncio
import errno
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from orchestrator.agents.builtin import BuiltinAgent
from orchestrator.agents.conversation import AgentThread
from orchestrator.agents.tools import delegate
from orchestrator.agents.tools.shell import Toolbox, ToolHandler
from orchestrator.agents.tools.wait import wait_tool
from orchestrator.journal import events as e
from orchestrator.journal.retry import OutageRetry
from orchestrator.journal.state.lane import InstanceState
from orchestrator.meter.sizes import sizes
from orchestrator.sandbox.base import Sandbox, SandboxConfig, SandboxDown, StartResult
from orchestrator.sandbox.mounted.shell import Shell
from orchestrator.signals import Trajectory
from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.supervisor.context import RunContext
from orchestrator.support.aio import in_thread
from orchestrator.support.files import remove
from orchestrator.task.sections.sandbox import SandboxSpec

T = TypeVar("T")
E = TypeVar("E", bound=e.Event)

_LOST: dict[StartResult, str] = {
    "restarted": "The sandbox was restarted. Files are intact, but every background job is gone.",
    "created": "The sandbox had to be made again. The workspace is intact, but every background "
    "job is gone, and what was installed or written outside the workspace may be gone too.",
}


class Lane:
    def __init__(self, run: RunContext, number: int) -> None:
        self.run = run
        self.number = number
        self.state = run.state.lanes[number]
        self.clock = run.journal.clock(number)
        self.workspace = run.folder.workspace(number)
        self._camera = SnapshotCapture(run.store, self.workspace, f"lane-{number}")
        self._skipped: set[str] = set()
        self.trajectories: dict[int, Trajectory] = {}  # by instance; outlasts its being parked

    @property
    def instance(self) -> InstanceState:
        assert self.state.instance
        return self.state.instance

    def record(self, event: E) -> E:
        event.lane = self.number
        return self.run.journal.append(event)

    def notify(self, text: str) -> None:
        """Tell the agent, once, before its next request."""
        if text not in self.state.notices:
            self.record(e.Noticed(text))

    @cached_property
    def shell(self) -> Shell:
        assert self.run.state.setup
        image = self.state.image or self.run.state.setup.base
        network = self.run.task.sandbox.network
        plan = SandboxConfig(f"lane-{self.number}", image, self.workspace, network, resident=True)
        return Shell(self.run.backend.sandbox(plan), self.tell_of_loss, self.persist)

    def tell_of_loss(self, found: StartResult) -> None:
        if self.state.spent.steps and not self.state.restored:
            self.notify(_LOST[found])

    async def find_image(self, spec: SandboxSpec | None = None) -> str:
        """Find, pull or build it, saying so as it goes. By default it is the task's."""
        loop = asyncio.get_running_loop()

        def tell(what: str) -> None:
            loop.call_soon_threadsafe(self.record, e.Busy(what))

        return await in_thread(self.run.backend.image, tell, spec)

    async def has_image(self, image: str) -> bool:
        return await self.persist(lambda: in_thread(self.run.backend.has, image))

    def agent(self, purpose: e.Purpose = "work", shell: Shell | None = None) -> BuiltinAgent:
        """The built-in agent: the lane's own, or a sub-agent or reviewer in `shell`."""
        run = self.run
        timeout = run.task.sandbox.command_timeout
        limit = sizes(run.state).output
        added = [*map(self._handler, dict.fromkeys(run.task.tools))] if purpose == "work" else []
        waits = [] if purpose == "review" else [wait_tool(self.shell)]
        toolbox = Toolbox(shell or self.shell, timeout, limit, waits + added)
        return BuiltinAgent(run.journal, run.meter, self.number, purpose, toolbox)

    def keeper(self, purpose: e.Purpose) -> AgentThread:
        """For a thread in which nothing is run: a note, a summary, a question aside."""
        return AgentThread(self.run.journal, self.run.meter, self.number, purpose)

    def _handler(self, name: str) -> ToolHandler:
        if name == "memory":
            return delegate.memory(self.run.journal, self.number)

        def brief(task: str) -> tuple[str, str]:
            render = self.run.templates.render
            workdir = self.shell.sandbox.workdir
            return self.run.with_rules(render("delegate", workdir=workdir)), task

        return delegate.delegate(
            self.run.journal, self.number, self.agent("delegate", self.shell), brief
        )

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try until the engine is back. Before any spending, the first failure is the answer."""
        patience = OutageRetry(self.run.journal, self.number)
        while True:
            try:
                return await attempt()
            except SandboxDown as error:
                if not self.run.state.has_spent:
                    raise
                if "no space left" in str(error).lower():
                    raise OSError(errno.ENOSPC, str(error)) from None
                await patience.wait("sandbox_down", str(error))

    async def snapshot(self) -> e.SnapshotTaken:
        if self.run.state.snapshots:  # the first is of files that are already the user's
            await self.shell.hand_over()
        tree = await self.run.with_store(self._camera.take)
        if self.run.state.snapshots:
            await self.shell.take_back()
        if skipped := sorted(set(self._camera.skipped) - self._skipped):
            self._skipped.update(skipped)
            self.record(e.Warned(f"Snapshots leave out what cannot be read: {skipped[:3]}"))
        return self.record(e.SnapshotTaken(len(self.run.state.snapshots), tree))

    async def save_sandbox(self) -> str:
        async def save() -> str:
            await self.shell.ready()
            return await in_thread(self.shell.sandbox.save)

        return await self.persist(save)

    @asynccontextmanager
    async def throwaway(self, plan: SandboxConfig) -> AsyncIterator[Shell]:
        """A sandbox for one job. Unless it works in the lane's own, its workspace goes with it."""
        shell = Shell(self.run.backend.sandbox(plan), persist=self.persist)
        own_files = plan.workspace != self.workspace
        if own_files:
            await self.persist(lambda: self.demolish(plan))  # a crash may have left one
        try:
            yield shell
        finally:
            shell.close()
            with suppress(SandboxDown, OSError):  # the next use, or `clean`, gets it
                await (self.demolish(plan) if own_files else in_thread(shell.sandbox.remove))

    async def discard_sandbox(self) -> None:
        """Remove the lane's sandbox and workspace. The next use of `shell` makes new ones."""
        self.shell.close()
        await self.persist(lambda: self.demolish(self.shell.sandbox.plan))
        del self.shell

    async def demolish(self, plan: SandboxConfig) -> None:
        """Remove a sandbox and its workspace."""
        sandbox = self.run.backend.sandbox(replace(plan, network=False))
        if sandbox.folder.exists():
            await in_thread(sandbox.remove)
        try:  # in turn with the store, since a cancelled checkout may still be writing there
            await self.run.with_store(lambda: remove(plan.workspace))
        except PermissionError:
            await give_back(sandbox)  # root made files there, and only root can give them away
            await in_thread(remove, plan.workspace)

    def scratch(self, name: str, image: str, network: bool | None = None) -> SandboxConfig:
        """The plan of a throwaway sandbox."""
        name = f"{name}-{self.number}"
        network = self.run.task.sandbox.network if network is None else network
        return SandboxConfig(name, image, self.run.folder.sandboxes / f"{name}-files", network)


class Lanes:
    """A run's lanes, each taken in hand when it is first needed."""

    def __init__(self, run: RunContext) -> None:
        self.run = run
        self._live: dict[int, Lane] = {}

    def __getitem__(self, number: int) -> Lane:
        if number not in self._live:
            self._live[number] = Lane(self.run, number)
        return self._live[number]

    def drop(self, number: int) -> Lane:
        lane = self[number]
        del self._live[number]
        return lane

    @property
    def leader(self) -> Lane:
        return self[self.run.state.leader]

    @property
    def in_use(self) -> list[Lane]:
        """Those that may have a sandbox."""
        return [
            self[n] for n, lane in self.run.state.lanes.items() if lane.image and not lane.closed
        ]


async def give_back(sandbox: Sandbox) -> None:
    """Make a workspace's files the user's, through a sandbox in which nothing else runs."""
    shell = Shell(sandbox)
    try:
        await shell.hand_over()
    finally:
        shell.close()
        await in_thread(sandbox.remove)
