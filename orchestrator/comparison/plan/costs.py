"""What a comparison's runs have cost, and the most that they can."""

import math

from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun
from orchestrator.comparison.results.outcome import Outcomes
from orchestrator.startup import preflight
from orchestrator.task.schema import Task


def total_spent(outcomes: Outcomes) -> float:
    """Of the runs whose cost is known."""
    return sum(run.cost or 0 for run in outcomes.values())


def most_costs(plan: ComparisonPlan, outcomes: Outcomes) -> dict[PlannedRun, float]:
    """For each run, with what it has spent so far. Infinite where nothing bounds it."""
    first_round = (planned_run for planned_run in outcomes if planned_run.repeat == 1)
    planned = {
        planned_run.kind: _most_cost(plan.task_of(planned_run)) for planned_run in first_round
    }
    return {
        planned_run: _most_cost(run.changed_task) if run.changed_task else planned[planned_run.kind]
        for planned_run, run in outcomes.items()
    }


def _most_cost(task: Task) -> float:
    if task.budget.cost:
        return task.budget.cost
    if not task.budget.tokens:
        return math.inf
    rates = []
    for model in task.models:  # a judge draws on the same budget
        if (prices := preflight.prices(task, model)) is None:
            return math.inf
        rates += [max(t.input, t.output, t.cache_read, t.cache_write) for t in prices.tiers]
    return max(rates) * task.budget.tokens / 1e6
