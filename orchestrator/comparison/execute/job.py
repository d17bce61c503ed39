"""The work of one planned run, on whichever machine it falls to."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator import sandbox
from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan.freeze import frozen_start, frozen_task
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun, PlannedTask
from orchestrator.comparison.results.outcome import FINAL_STOPS, read_outcome
from orchestrator.errors import InputError, OrchestrateError
from orchestrator.journal.events import WindowOpened
from orchestrator.journal.folder import Occupied, RunFolder
from orchestrator.journal.writer import Listener
from orchestrator.runner.launch import launch
from orchestrator.sandbox.base import Backend, RunIdentity
from orchestrator.sandbox.orphans import orphans_of
from orchestrator.startup.create import create_run
from orchestrator.support.aio import in_thread, when
from orchestrator.support.files import remove

Tell = Callable[[str], None]
Images = tuple[str, str]  # the ids of the agent's, and of the scorer's own if it has one


@dataclass(frozen=True)
class RunJob:
    """One planned run, with all that a worker needs to carry it out."""

    folder: ComparisonFolder
    plan: ComparisonPlan
    planned_run: PlannedRun
    gpu: str | None


async def perform(job: RunJob, listeners: Sequence[Listener] = ()) -> None:
    """Create the run or resume it. Harmless to repeat. Raises InputError."""
    run = job.folder.run(job.planned_run)
    while True:
        await when(lambda: not run.is_locked())()  # a person or another worker may have it
        if not await in_thread(_make_ready, job):
            return
        with suppress(Occupied):
            status = await launch(run, listeners=listeners, window=_window(job), in_comparison=True)
            break
    if status.reason in FINAL_STOPS:  # final here, so nothing would ever wake its sandbox
        await in_thread(release, run)


def _window(job: RunJob) -> WindowOpened | None:
    """A shared start pauses as a night does: unlike a budget's end, that keeps its conversation."""
    if not job.planned_run.is_shared_start:
        return None
    budget = job.plan.task_of(job.planned_run).budget
    return WindowOpened("shared start", None, {unit: limit for unit, limit in budget if limit})


def _make_ready(job: RunJob) -> bool:
    """False if the run is over."""
    plan = job.plan
    planned_run = job.planned_run
    folder = job.folder
    outcome = read_outcome(folder.run(planned_run))
    if outcome.counted:
        return False
    _provide_images(plan.task_named(planned_run.task), folder)
    if outcome.reason == "bad_input":  # it may have been its device, so it gets a fresh start
        remove(folder.run(planned_run).path)
    if outcome.never_began:
        task = frozen_task(plan, planned_run, folder, job.gpu)
        start = frozen_start(plan, planned_run, folder)
        create_run(task, folder.runs, planned_run.run, plan.rehearsal, start, plan.equal_terms)
    return True


def find_images(
    planned_task: PlannedTask, folder: ComparisonFolder, tell: Tell = lambda _: None
) -> Images:
    """Pulled or built on this machine if need be."""
    backend = _backend(planned_task, folder)
    scorer = planned_task.task().scorers_own
    return backend.image(tell), backend.image(tell, scorer) if scorer else ""


def _provide_images(planned_task: PlannedTask, folder: ComparisonFolder) -> None:
    backend = _backend(planned_task, folder)
    for image in filter(None, [planned_task.image, planned_task.scorer_image]):
        if not (backend.has(image) or image in find_images(planned_task, folder)):
            raise InputError(
                f"The comparison runs on the image {image}, which this machine lacks, and the "
                "task now gives another. Bring it here with `docker save` and `docker load`."
            )


def _backend(planned_task: PlannedTask, folder: ComparisonFolder) -> Backend:
    task = planned_task.task()
    secret = (folder.path.parent, *task.private_folders)
    return sandbox.backend(
        task.sandbox, RunIdentity("", folder.path, folder.inner / "sandboxes", secret)
    )


def release(run: RunFolder) -> None:
    """Remove a run's sandboxes. What cannot be removed now is left for `clean`."""
    with suppress(OrchestrateError, OSError):
        for orphan in orphans_of(run):
            orphan.remove()
