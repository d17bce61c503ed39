"""Runs' results after the same number of steps, since a short context buys more of them."""

from dataclasses import dataclass

from orchestrator.comparison.plan.model import PlannedTask
from orchestrator.comparison.results.outcome import Outcomes, RunOutcome
from orchestrator.comparison.results.samples import counted_in, samples_of
from orchestrator.comparison.stats.contrasts import Sample


@dataclass(frozen=True)
class EqualSteps:
    """One task's samples, with every run cut off after `steps`."""

    task: str
    steps: int
    own_checks_only: bool
    samples: list[Sample]


def cut_to_equal_steps(planned_task: PlannedTask, outcomes: Outcomes) -> EqualSteps | None:
    """None where it cannot be known."""
    name = planned_task.name
    runs = counted_in(outcomes, name).values()
    if not runs:
        return None
    most = max(run.steps or 0 for run in runs)
    # A run that ended by itself would have gained nothing from more steps, so it sets no limit.
    steps = min((run.steps or 0 for run in runs if run.ran_out_of_budget), default=most)
    if steps == most:
        return EqualSteps(name, steps, False, samples_of(planned_task, outcomes))
    if not any(0 < gain.steps <= steps for run in runs for gain in run.own_gains):
        return None  # every run would tie at its start, whatever its steps were worth

    # Checkpoints go by the budget, so an arm with cheap steps has had fewer by any given step.
    def value(run: RunOutcome) -> float | None:
        return [gain.value for gain in run.own_gains if gain.steps <= steps][-1]

    return EqualSteps(name, steps, True, samples_of(planned_task, outcomes, value))
