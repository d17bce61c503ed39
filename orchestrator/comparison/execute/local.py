"""The Executor protocol, and the executor that runs everything in this process."""

import resource
from contextlib import suppress
from typing import Protocol

from orchestrator.comparison.execute.job import Images, RunJob, Tell, find_images, perform
from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedTask
from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_event
from orchestrator.journal.state.run import RunState
from orchestrator.startup import preflight
from orchestrator.support.aio import in_thread

_FILES_PER_RUN = 64


class Executor(Protocol):
    """Carries out a comparison's runs, in this process or on a cluster."""

    at_once: int  # how many runs it takes

    def check_keys(self, plan: ComparisonPlan) -> None:
        """Raises InputError if a key that an arm needs is known to be missing."""

    async def watch(self) -> None:
        """Runs beside `perform`, and raises Paused if the executor can carry out no more runs."""

    async def find_images(self, planned_task: PlannedTask, folder: ComparisonFolder) -> Images: ...

    async def perform(self, job: RunJob) -> None:
        """If cancelled, the run has been paused when this ends. Raises OrchestrateError."""


class LocalExecutor:
    """This process: every run is a task in the one event loop."""

    def __init__(self, at_once: int, tell: Tell) -> None:
        self.at_once = at_once
        self._tell = tell
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _FILES_PER_RUN * at_once
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))

    def check_keys(self, plan: ComparisonPlan) -> None:
        for planned_task in plan.tasks:
            for arm in plan.arms:
                preflight.check_keys(planned_task.task(arm), plan.rehearsal)

    async def watch(self) -> None:
        """This process cannot be lost."""

    async def find_images(self, planned_task: PlannedTask, folder: ComparisonFolder) -> Images:
        return await in_thread(find_images, planned_task, folder, self._tell)

    async def perform(self, job: RunJob) -> None:
        def listen(event: e.Event, state: RunState) -> None:
            if isinstance(event, e.Waiting):
                self._tell(f"{job.planned_run.run}: {describe_event(event, state)}")

        await perform(job, [listen])
