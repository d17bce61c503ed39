"""What is said before anything is spent: how the arms differ, their terms, and any warnings."""

import json
from collections.abc import Iterator

from orchestrator.comparison.plan.arms import (
    differ_only_at_resets,
    effective_differences,
    overridden,
)
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedTask
from orchestrator.comparison.plan.shared_start import split_budget
from orchestrator.comparison.results.outcome import is_judged_by_reviewer
from orchestrator.comparison.results.tables import ResultTable
from orchestrator.startup import preflight
from orchestrator.support.text import one_line
from orchestrator.support.units import limits_in_words


def how_arms_differ(plan: ComparisonPlan, planned_task: PlannedTask) -> ResultTable:
    control = planned_task.task(plan.control)
    rows = [
        [arm if not number else "", key, _spelled(ours), _spelled(theirs)]
        for arm in plan.challengers
        for number, (key, (theirs, ours)) in enumerate(
            effective_differences(control, planned_task.task(arm)).items()
        )
    ]
    return ResultTable(
        "How the arms differ", ["arm", "key", "its value", f"in {plan.control}"], rows
    )


def _spelled(value: object) -> str:
    if isinstance(value, str) and value.startswith("/"):  # paths differ at their ends
        return one_line(value if len(value) <= 60 else f"…{value[-59:]}")
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 60)


def terms(plan: ComparisonPlan, planned_task: PlannedTask) -> list[tuple[str, str]]:
    """What the arms of one task share, and when they reset."""
    budget = planned_task.task().budget
    found = []
    if plan.shared_start:
        first, budget = split_budget(budget, plan.shared_start)
        found.append(("shared start", f"{limits_in_words(**dict(first))}, as {plan.control}"))
    found.append(("each run", limits_in_words(**dict(budget))))
    for arm in plan.arms:
        reset = planned_task.task(arm).reset
        if reset.enabled and (words := limits_in_words(**reset.limits)):
            found.append((f"{arm} resets at", words))
    return found + [
        ("from", f"{start.run}, snapshot {start.snapshot}") for start in planned_task.starts
    ]


def warnings(plan: ComparisonPlan, at_once: int) -> list[str]:
    found = (
        warning for planned_task in plan.tasks for warning in _warnings(plan, planned_task, at_once)
    )
    return list(dict.fromkeys(found))


def _warnings(plan: ComparisonPlan, planned_task: PlannedTask, at_once: int) -> Iterator[str]:
    arms = {arm: planned_task.task(arm) for arm in plan.arms}
    task = arms[plan.control]
    for arm, own in arms.items():
        yield from preflight.warnings(own, plan.rehearsal)
        if keys := overridden(own):
            yield f"{arm} departs from its strategy: the task or the arm sets {', '.join(keys)}."
        if arm != plan.control and differ_only_at_resets(task, own):
            yield (
                f"{arm} and {plan.control} differ only in what crosses a reset, and neither ever "
                "resets. Look for reset.enabled in the task."
            )
        if own.wants_answers and not own.score:
            yield (
                f"{arm} can never succeed: it picks an answer, which nothing checks. Give the task "
                "a score or `done`."
            )
        if is_judged_by_reviewer(own) and own.model.name != task.model.name:
            yield (
                "With no score or done.command, each arm is judged by its own model, and a "
                "lenient one would win. Add a score or done.command."
            )
    if at_once > 1 and task.score and not task.score.exclusive:
        yield "Runs share the machine. If the score is a timing, --set score.exclusive=true."
    if at_once > 1 and task.sandbox.gpus and not plan.leases_gpus:
        yield (
            "Runs share the task's GPUs, unless each is in a SLURM job with GPUs of its own. "
            "--gpus gives each run its own."
        )
