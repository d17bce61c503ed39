"""Turns the outcomes of runs into the samples that the statistics take."""

from collections.abc import Callable

from orchestrator.comparison.plan.model import PlannedRun, PlannedTask
from orchestrator.comparison.results.outcome import Outcomes, RunOutcome, measure_of
from orchestrator.comparison.stats.contrasts import Sample


def counted_in(
    outcomes: Outcomes, task: str, arm: str | None = None
) -> dict[PlannedRun, RunOutcome]:
    """A shared start belongs to no arm, and is left out."""
    return {
        planned_run: outcome
        for planned_run, outcome in outcomes.items()
        if outcome.counted and not planned_run.is_shared_start
        if planned_run.task == task and arm in (None, planned_run.arm)
    }


def samples_of(
    planned_task: PlannedTask,
    outcomes: Outcomes,
    value: Callable[[RunOutcome], float | None] = lambda run: run.value,
) -> list[Sample]:
    """One for each start, even if none of its runs has ended."""
    runs = counted_in(outcomes, planned_task.name)
    measure = measure_of(planned_task.task())

    def sample(start: str | None) -> Sample:
        by_arm = {
            arm: [run for run in runs if run.arm == arm and run.start == start]
            for arm in planned_task.arms
        }
        return Sample(
            planned_task.name,
            measure,
            arms={arm: [value(runs[run]) for run in own] for arm, own in by_arm.items()},
            repeats={arm: [run.repeat for run in own] for arm, own in by_arm.items()},
            is_paired=planned_task.shared_start is not None,
        )

    return [sample(start) for start in planned_task.start_names]
