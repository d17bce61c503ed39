"""Where a comparison's runs are carried out."""

import resource
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from orchestrator import models
from orchestrator.experiments import jobs
from orchestrator.experiments.folder import ComparisonFolder
from orchestrator.experiments.jobs import Job, Tell
from orchestrator.experiments.plan import Plan, Subject
from orchestrator.journal import events as e
from orchestrator.journal.narration import narrate
from orchestrator.journal.state import RunState
from orchestrator.waiting import in_thread

_FILES_PER_RUN = 64


class Place(Protocol):
    jobs: int  # runs at once

    def check_keys(self, plan: Plan) -> None:
        """Raises InputError if an arm's model is known to be out of reach."""

    async def find_image(self, subject: Subject, folder: ComparisonFolder) -> str: ...

    async def perform(self, job: Job) -> None:
        """If cancelled, the run has been paused when this ends. Raises OrchestrateError."""


class Here:
    """This process: every run is a task in the one event loop."""

    def __init__(self, at_once: int | None, gpus: Sequence[str], tell: Tell) -> None:
        self.jobs, self._tell = at_once or len(gpus) or 1, tell
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _FILES_PER_RUN * self.jobs
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))

    def check_keys(self, plan: Plan) -> None:
        for subject in () if plan.rehearsal else plan.tasks:
            for arm in plan.arms:
                models.credentials(subject.task(arm).model)

    async def find_image(self, subject: Subject, folder: ComparisonFolder) -> str:
        return await in_thread(jobs.find_image, subject, folder, self._tell)

    async def perform(self, job: Job) -> None:
        def listen(event: e.Event, state: RunState) -> None:
            if isinstance(event, e.Waiting):
                self._tell(f"{job.slot.run}: {narrate(event, state)}")

        await jobs.perform(job, [listen])
