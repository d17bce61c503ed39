"""The arms' results after the same number of steps, since a short context buys more of them."""

from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.comparison.results.aggregate import Results
from orchestrator.comparison.results.outcome import RunOutcome
from orchestrator.comparison.stats.contrasts import Contrast, Sample, arm_mean, contrasts
from orchestrator.comparison.stats.intervals import Estimate


@dataclass(frozen=True)
class EqualStepsResult:
    """One task's results, with every run cut off after `steps`."""

    task: str
    steps: int
    own_checks_only: bool
    means: dict[str, Estimate | None]  # by arm
    contrasts: list[Contrast]


class _Cut(NamedTuple):
    steps: int
    own_checks_only: bool
    samples: list[Sample]


def at_equal_steps(results: Results, task: str) -> EqualStepsResult | None:
    """None where it cannot be known."""
    cut = _cut(results, task)
    if cut is None:
        return None
    means = {arm: arm_mean(cut.samples, arm) for arm in results.plan.arms}
    found = _against_control(results, cut.samples)
    return EqualStepsResult(task, cut.steps, cut.own_checks_only, means, found)


def contrasts_at_equal_steps(results: Results) -> list[Contrast]:
    """Over all tasks for which it can be known. Empty if there is none."""
    samples = [s for task in results.tasks for s in samples_at_equal_steps(results, task.name)]
    return _against_control(results, samples) if samples else []


def samples_at_equal_steps(results: Results, task: str) -> list[Sample]:
    cut = _cut(results, task)
    return cut.samples if cut else []


def _against_control(results: Results, samples: list[Sample]) -> list[Contrast]:
    plan = results.plan
    return contrasts([samples], plan.challengers, plan.control, plan.method)[0]


def _cut(results: Results, task: str) -> _Cut | None:
    runs = results.counted(task).values()
    if not runs or not results.plan.equal_terms or results.plan.rehearsal:
        return None
    most = max(run.steps or 0 for run in runs)
    # A run that ended by itself would have gained nothing from more steps, so it sets no limit.
    steps = min((run.steps or 0 for run in runs if _ran_out_of_budget(run)), default=most)
    if steps == most:
        return _Cut(steps, False, results.samples(task, lambda run: run.value))
    if not any(0 < gain.steps <= steps for run in runs for gain in run.own_gains):
        return None  # every run would tie at its start, whatever its steps were worth

    # Checkpoints go by the budget, so an arm with cheap steps has had fewer by any given step.
    def value(run: RunOutcome) -> float | None:
        return [gain.value for gain in run.own_gains if gain.steps <= steps][-1]

    return _Cut(steps, True, results.samples(task, value))


def _ran_out_of_budget(run: RunOutcome) -> bool:
    return str(run.reason).startswith("budget_")
