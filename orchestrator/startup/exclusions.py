"""Checks that `snapshots.exclude` does not take away what the rest of a task relies on."""

from collections.abc import Iterator
from functools import reduce

from orchestrator.errors import InputError
from orchestrator.support.patterns import descend, split_exclusions
from orchestrator.task.schema import Task


def check_exclusions(task: Task) -> None:
    """Raises InputError."""
    excluded = split_exclusions(task.snapshots.exclude)
    for name, check in (("score", task.score), ("done", task.done)):
        guards = {"editable": check.editable, "protect": check.protect} if check else {}
        for key, patterns in guards.items():
            for pattern in patterns:
                if () in reduce(descend, pattern.split("/"), excluded):
                    raise InputError(
                        f"snapshots.exclude covers {pattern}, which {name}.{key} names, and a "
                        "check knows only the files in a snapshot. Take it out of one of the two."
                    )


def exclusion_warnings(task: Task) -> Iterator[str]:
    if not task.snapshots.exclude:
        return
    if task.restore == "best" or task.fork:
        yield (
            "This strategy makes new workspaces from snapshots, so the files in snapshots.exclude "
            "are lost each time that it does. Keep what must last in a mount."
        )
    for name, check in (("score", task.score), ("done", task.done)):
        if check and check.where == "live" and (check.editable or check.protect):
            yield f"{name} cannot tell when the agent changes a file in snapshots.exclude."
