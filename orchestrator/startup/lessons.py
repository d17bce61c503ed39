"""Checks that an agent can neither read nor change the store of lessons."""

import os
from collections.abc import Iterator
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import is_url


def check_lesson_store(task: Task) -> None:
    """A store inside the workspace's source is left out of the copy. Raises InputError."""
    if task.lessons is None:
        return
    store = task.lessons.store.resolve()
    source = task.workspace.source
    if source and not is_url(source) and Path(source).resolve().is_relative_to(store):
        raise InputError(
            f"lessons.store ({store}) holds the workspace. Give it its own folder, as in ./lessons."
        )
    for key, folders in (("sandbox.mounts", task.sandbox.mounted_here), ("skills", task.skills)):
        if shared := next((f for f in folders if store.is_relative_to(f.resolve())), None):
            raise InputError(
                f"lessons.store is inside {shared}, which {key} gives to the agent, so it could "
                "read lessons that nobody has approved. Keep the store outside that folder."
            )


def lesson_warnings(task: Task, has_key: bool) -> Iterator[str]:
    if not (task.lessons and task.lessons.propose):
        return
    store = task.lessons.store
    if not has_key:
        yield (
            "This run can propose no lessons, since that needs an API key beside agent.login. "
            "Set the key, or lessons.propose: false."
        )
    if not os.access(next(filter(os.path.exists, (store, *store.parents))), os.W_OK):
        yield (
            f"lessons.store ({store}) cannot be written, so proposals will be only in the report. "
            "Check its permissions, or set lessons.propose: false."
        )
