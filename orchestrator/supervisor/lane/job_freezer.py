"""On equal terms, background jobs run only while the clock does."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from orchestrator.sandbox.base import Sandbox
from orchestrator.sandbox.jobs import signal_jobs
from orchestrator.supervisor.lane.log import LaneLog


class JobFreezer:
    """Stops and continues a lane's jobs, and leaves the sandbox free for the supervisor's commands.

    It does nothing in an ordinary run.
    """

    def __init__(self, log: LaneLog, sandbox: Callable[[], Sandbox]) -> None:
        self._log = log
        self._sandbox = sandbox
        self._holds_jobs = False

    async def freeze(self) -> None:
        """Jobs run until they have been found, so the search is charged if there are any."""
        if not self._log.on_equal_terms:
            return
        clock = self._log.clock
        sandbox = self._sandbox()
        await sandbox.ready()
        before = clock.read()
        with clock.forced():
            self._holds_jobs = await signal_jobs(sandbox, "STOP")
        if not self._holds_jobs:
            clock.rewind(before)

    async def thaw(self) -> None:
        if self._holds_jobs:
            await signal_jobs(self._sandbox(), "CONT")
            self._holds_jobs = False

    def forget(self) -> None:
        """The sandbox is gone, and its jobs with it."""
        self._holds_jobs = False

    @asynccontextmanager
    async def frozen(self) -> AsyncIterator[None]:
        """Jobs that were frozen before the block stay so after it."""
        if self._holds_jobs:
            yield
            return
        await self.freeze()
        try:
            yield
        finally:
            await self.thaw()

    @asynccontextmanager
    async def charged(self) -> AsyncIterator[None]:
        """Let any frozen jobs run during the block, and count its time against the budget."""
        if not self._holds_jobs:
            yield
            return
        await self.thaw()
        try:
            with self._log.clock.forced():
                yield
        finally:
            await self.freeze()
