"""Loads a task that is to be scheduled, and finds early what would stop it at night."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.settings import Settings
from orchestrator.startup import preflight
from orchestrator.task.load.loader import load_task
from orchestrator.task.schema import Task
from orchestrator.task.sections.schedule import Schedule


def schedule_of(task: Task) -> Schedule:
    if task.schedule is None:
        raise InputError(
            f"{task.name} has no schedule. Add one, such as "
            'schedule: {cron: "0 22 * * *", until: "07:00"}.'
        )
    return task.schedule


def load_scheduled(
    file: Path, sets: Sequence[str], settings: Settings, taken: Mapping[str, Path]
) -> Task:
    """`taken` has the file of each name that is already in use. Raises InputError."""
    task = load_task(file, sets, default_sandbox=settings.sandbox)
    schedule_of(task)
    if taken.get(task.name, file) != file:
        raise InputError(
            f"{taken[task.name]} and {file} are both named {task.name}, so they would share their "
            "runs. Give each its own `name`."
        )
    return task


def check_ready(task: Task) -> None:
    """What would stop a start, and can be known hours before it. Raises InputError."""
    preflight.check_task(task)
    if schedule_of(task).origin == "best" and task.score is None:
        raise InputError("schedule.from: best needs a score. Add one, or remove that key.")
    preflight.check_keys(task)
