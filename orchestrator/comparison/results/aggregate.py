"""From the outcomes of a comparison's runs to its results. What is unknown is None, never 0."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import methodcaller
from statistics import fmean

from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun, PlannedTask
from orchestrator.comparison.results.endings import EndingLabels, summarise_endings
from orchestrator.comparison.results.outcome import Outcomes, RunOutcome, measure_of
from orchestrator.comparison.stats.contrasts import (
    Contrast,
    Measure,
    Sample,
    arm_mean,
    contrasts,
    difference,
    mostly_tied,
)
from orchestrator.comparison.stats.intervals import Estimate

SHARES = (0.25, 0.5, 1.0)
_CURVE_POINTS = 60


@dataclass(frozen=True)
class Checkpoint:
    """An arm's mean result after a given share of the budget."""

    share: float  # of the budget
    mean: Estimate | None
    difference: Estimate | None  # from the control


@dataclass(frozen=True)
class ArmResult:
    """Of the arm's counted runs on one task. Amounts are the means of a run."""

    arm: str
    model: str
    runs: int
    mean: Estimate | None
    checkpoints: list[Checkpoint]
    cost: float | None
    tokens: float | None
    output_tokens: float | None
    seconds: float | None
    steps: float | None
    attempts: float | None
    resets: float | None
    compactions: float | None
    endings: dict[str, int]
    prompts: dict[str, str]
    rot: list[EndingLabels]  # named for its key in results.json


@dataclass(frozen=True)
class TaskResult:
    """How each arm did on one task, alone and against the control."""

    name: str
    measure: Measure
    image: str
    commit: str | None
    arms: list[ArmResult]
    contrasts: list[Contrast]


@dataclass(frozen=True)
class Results:
    """A whole comparison's results: for each run, for each task, and over all tasks."""

    plan: ComparisonPlan
    outcomes: Outcomes
    contrasts: list[Contrast]  # over all tasks; the first is the primary comparison
    tasks: list[TaskResult]

    @property
    def is_complete(self) -> bool:
        return all(outcome.counted for outcome in self.outcomes.values())

    def counted(self, task: str, arm: str | None = None) -> dict[PlannedRun, RunOutcome]:
        return _counted(self.outcomes, task, arm)

    def samples(self, task: str, value: Callable[[RunOutcome], float | None]) -> list[Sample]:
        return _samples(self.plan.task_named(task), self.outcomes, value)

    def mostly_tied(self, task: str) -> bool:
        return mostly_tied(
            _samples(self.plan.task_named(task), self.outcomes, lambda run: run.value)
        )


def analyse(plan: ComparisonPlan, outcomes: Outcomes) -> Results:
    order = [planned_task.name for planned_task in plan.tasks]
    listed = sorted(outcomes, key=lambda s: (order.index(s.task), plan.arms.index(s.arm), s.repeat))
    outcomes = {planned_run: outcomes[planned_run] for planned_run in listed}
    finals = [
        _samples(planned_task, outcomes, lambda run: run.value) for planned_task in plan.tasks
    ]
    pooled = [sample for samples in finals for sample in samples]
    (overall,) = contrasts([pooled], plan.challengers, plan.control, plan.method)
    by_task = contrasts(finals, plan.challengers, plan.control, plan.method)
    tasks = [
        TaskResult(
            planned_task.name,
            measure_of(planned_task.task()),
            planned_task.image,
            planned_task.commit,
            [_arm_result(plan, planned_task, outcomes, arm) for arm in plan.arms],
            found,
        )
        for planned_task, found in zip(plan.tasks, by_task, strict=True)
    ]
    return Results(plan, outcomes, overall, tasks)


def _counted(outcomes: Outcomes, task: str, arm: str | None = None) -> dict[PlannedRun, RunOutcome]:
    return {
        planned_run: outcome
        for planned_run, outcome in outcomes.items()
        if outcome.counted and planned_run.task == task and arm in (None, planned_run.arm)
    }


def _samples(
    planned_task: PlannedTask, outcomes: Outcomes, value: Callable[[RunOutcome], float | None]
) -> list[Sample]:
    """One for each start, even if none of its runs has ended."""
    strata: dict[str | None, dict[str, list[float | None]]] = {
        start: {arm: [] for arm in planned_task.arms} for start in planned_task.start_names
    }
    for planned_run, outcome in _counted(outcomes, planned_task.name).items():
        strata[planned_run.start][planned_run.arm].append(value(outcome))
    measure = measure_of(planned_task.task())
    return [Sample(planned_task.name, measure, arms) for arms in strata.values()]


def _arm_result(
    plan: ComparisonPlan, planned_task: PlannedTask, outcomes: Outcomes, arm: str
) -> ArmResult:
    def checkpoint(share: float) -> Checkpoint:
        samples = _samples(
            planned_task,
            outcomes,
            lambda run: run.value_at("share", share) if share < 1 else run.value,
        )
        gap = None if arm == plan.control else difference(samples, arm, plan.control)
        return Checkpoint(share, arm_mean(samples, arm), gap)

    runs = _counted(outcomes, planned_task.name, arm).values()
    checkpoints = [checkpoint(share) for share in SHARES]
    return ArmResult(
        arm=arm,
        model=planned_task.task(arm).model.name,
        runs=len(runs),
        mean=checkpoints[-1].mean,
        checkpoints=checkpoints,
        cost=_mean(run.cost for run in runs),
        tokens=_mean(run.tokens for run in runs),
        output_tokens=_mean(run.output_tokens for run in runs),
        seconds=_mean(run.seconds for run in runs),
        steps=_mean(run.steps for run in runs),
        attempts=_mean(run.attempts for run in runs),
        resets=_mean(run.resets for run in runs),
        compactions=_mean(run.compactions for run in runs),
        endings=dict(Counter(str(run.reason) for run in runs).most_common()),
        prompts=planned_task.prompts.get(arm, {}),
        rot=summarise_endings([label for run in runs for label in run.labels]),
    )


def _mean(amounts: Iterable[float | None]) -> float | None:
    listed = list(amounts)
    known = [amount for amount in listed if amount is not None]
    return fmean(known) if known and len(known) == len(listed) else None


def curves(results: Results, task: str) -> dict[str, dict[str, list[tuple[float, Estimate]]]]:
    """By axis and arm, the mean best so far. A run that has ended keeps its last value.

    Cost comes first, where it is known: raw tokens would punish a long context that is cached.
    """
    planned_task = results.plan.task_named(task)
    runs = results.counted(task)
    found: dict[str, dict[str, list[tuple[float, Estimate]]]] = {}
    for axis in ("cost", "seconds", "steps", "attempts", "tokens", "output_tokens"):
        totals = [getattr(run, axis) for run in runs.values()]
        if None in totals or not any(totals):
            continue
        found[axis] = {arm: [] for arm in planned_task.arms}
        for step in range(_CURVE_POINTS + 1):
            # A hair more, since the totals are rounded.
            spent = max(totals) * step / _CURVE_POINTS * (1 + 1e-6)
            samples = _samples(planned_task, runs, methodcaller("value_at", axis, spent))
            for arm, points in found[axis].items():
                if mean := arm_mean(samples, arm):
                    points.append((spent, mean))
    return found
