"""`--shared-start`: one run of the control begins each repeat, and every arm goes on from it."""

import re

from orchestrator.errors import InputError
from orchestrator.task.schema import Task
from orchestrator.task.sections.budget import Budget


def parse_share(text: str) -> float:
    """Raises InputError."""
    written = re.fullmatch(r"(\d{1,2}(?:\.\d+)?)\s*%", text.strip())
    if not written or not float(written[1]):
        raise InputError(
            f"--shared-start takes a share of the budget above 0% and below 100%, as in 25%, and "
            f"{text!r} is not that."
        )
    return float(written[1]) / 100


def split_budget(budget: Budget, share: float) -> tuple[Budget, Budget]:
    """What the shared start may spend, and what is left for each arm. Raises InputError."""
    first = {}
    rest = {}
    for unit, limit in budget:
        if limit:
            first[unit] = round(limit * share, None if isinstance(limit, int) else 6)
            rest[unit] = round(limit - first[unit], 6)
            if not (first[unit] and rest[unit]):
                raise InputError(
                    f"budget.{unit} is too small to split at {share_in_words(share)}. Raise it, or "
                    "change --shared-start."
                )
    return budget.but(**first), budget.but(**rest)


def share_in_words(share: float) -> str:
    return f"{share * 100:g}%"


def check_can_branch(arm: str, task: Task, share: float) -> None:
    """Raises InputError."""
    split_budget(task.budget, share)
    if task.snapshots.exclude:
        raise InputError(
            "Arms go on from a snapshot of the shared start, so they would lose the files in "
            "snapshots.exclude. Keep those in a mount, or leave out --shared-start."
        )
    if task.agent.is_external:
        raise InputError(
            f"The arm {arm} has an external agent, and only the built-in one can go on with "
            "another run's conversation. Leave out --shared-start, or that arm."
        )
