"""From the outcomes of a comparison's runs to its results. What is unknown is None, never 0."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from statistics import fmean

from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun, PlannedTask
from orchestrator.comparison.plan.rounds import RoundProgress
from orchestrator.comparison.results.endings import EndingLabels, summarise_endings
from orchestrator.comparison.results.fairness.equal_steps import cut_to_equal_steps
from orchestrator.comparison.results.outcome import Outcomes, RunOutcome, measure_of
from orchestrator.comparison.results.samples import counted_in, samples_of
from orchestrator.comparison.stats.contrasts import (
    Contrast,
    Measure,
    Sample,
    arm_mean,
    arm_median,
    contrasts,
    difference,
    mostly_tied,
)
from orchestrator.comparison.stats.intervals import Estimate
from orchestrator.comparison.stats.sequential import StopDecision, contrast_at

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
    median: float | None
    duds: int | None  # runs that did not improve on their start; None for a task with no score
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
class EqualStepsTask:
    """One task's results, with every run cut off after `steps`."""

    task: str
    steps: int
    own_checks_only: bool
    means: dict[str, Estimate | None]  # by arm
    contrasts: list[Contrast]


@dataclass(frozen=True)
class EqualStepsResults:
    """Of the tasks whose results at equal steps can be known. Both lists may be empty."""

    contrasts: list[Contrast]  # over all of those tasks
    tasks: list[EqualStepsTask]


@dataclass(frozen=True)
class Results:
    """A whole comparison's results: for each run, for each task, and over all tasks."""

    plan: ComparisonPlan
    outcomes: Outcomes  # of the arms' runs, without those that became needless before they began
    contrasts: list[Contrast]  # over all tasks; the first is the primary comparison
    tasks: list[TaskResult]
    shared_starts: Outcomes
    rounds: RoundProgress
    equal_steps: EqualStepsResults

    @property
    def is_complete(self) -> bool:
        return not self.rounds.unfinished

    @property
    def all_runs(self) -> Outcomes:
        return {**self.shared_starts, **self.outcomes}

    @property
    def repeats(self) -> int:
        """Fewer than were planned, once every arm has stopped."""
        return max(planned_run.repeat for planned_run in self.all_runs)

    def counted(self, task: str, arm: str | None = None) -> dict[PlannedRun, RunOutcome]:
        return counted_in(self.outcomes, task, arm)

    def samples(self, task: str, value: Callable[[RunOutcome], float | None]) -> list[Sample]:
        return samples_of(self.plan.task_named(task), self.outcomes, value)

    def mostly_tied(self, task: str) -> bool:
        return mostly_tied(samples_of(self.plan.task_named(task), self.outcomes))


def analyse(plan: ComparisonPlan, outcomes: Outcomes) -> Results:
    order = [planned_task.name for planned_task in plan.tasks]
    rounds = RoundProgress(plan, outcomes)
    made = (
        run for run, outcome in outcomes.items() if rounds.needs(run) or not outcome.never_began
    )
    listed = sorted(made, key=lambda s: (order.index(s.task), plan.arms.index(s.arm), s.repeat))
    shared_starts = {run: outcomes[run] for run in listed if run.is_shared_start}
    outcomes = {run: outcomes[run] for run in listed if not run.is_shared_start}
    finals = [samples_of(planned_task, outcomes) for planned_task in plan.tasks]
    overall, by_task = _overall_and_by_task(plan, finals, rounds.decisions)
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
    equal_steps = _at_equal_steps(plan, outcomes, rounds.decisions)
    return Results(plan, outcomes, overall, tasks, shared_starts, rounds, equal_steps)


def _at_equal_steps(
    plan: ComparisonPlan, outcomes: Outcomes, decisions: Mapping[str, StopDecision]
) -> EqualStepsResults:
    planned_tasks = plan.tasks if plan.equal_terms and not plan.rehearsal else ()
    cuts = [cut for each in planned_tasks if (cut := cut_to_equal_steps(each, outcomes))]
    if not cuts:
        return EqualStepsResults([], [])
    overall, by_task = _overall_and_by_task(plan, [cut.samples for cut in cuts], decisions)
    tasks = []
    for cut, found in zip(cuts, by_task, strict=True):
        means = {arm: arm_mean(cut.samples, arm) for arm in plan.arms}
        tasks.append(EqualStepsTask(cut.task, cut.steps, cut.own_checks_only, means, found))
    return EqualStepsResults(overall, tasks)


def _overall_and_by_task(
    plan: ComparisonPlan, by_task: Sequence[Sequence[Sample]], decisions: Mapping[str, StopDecision]
) -> tuple[list[Contrast], list[list[Contrast]]]:
    """The tests over all tasks are one family, and those on single tasks are another."""
    pooled = [sample for samples in by_task for sample in samples]
    return _contrasts(plan, [pooled], decisions)[0], _contrasts(plan, by_task, decisions)


def _contrasts(
    plan: ComparisonPlan, groups: Sequence[Sequence[Sample]], decisions: Mapping[str, StopDecision]
) -> list[list[Contrast]]:
    """For each group of samples, each arm against the control. All are one family of tests."""
    if not plan.stops_early:
        return contrasts(groups, plan.challengers, plan.control, plan.method)
    design = replace(plan.design, tests=len(groups) * len(plan.challengers))
    return [
        [contrast_at(made, group, arm, plan.control, design) for arm, made in decisions.items()]
        for group in groups
    ]


def _arm_result(
    plan: ComparisonPlan, planned_task: PlannedTask, outcomes: Outcomes, arm: str
) -> ArmResult:
    def checkpoint(share: float) -> Checkpoint:
        samples = samples_of(
            planned_task,
            outcomes,
            lambda run: run.value_at("share", share) if share < 1 else run.value,
        )
        gap = None if arm == plan.control else difference(samples, arm, plan.control)
        return Checkpoint(share, arm_mean(samples, arm), gap)

    runs = counted_in(outcomes, planned_task.name, arm).values()
    checkpoints = [checkpoint(share) for share in SHARES]
    return ArmResult(
        arm=arm,
        model=planned_task.task(arm).model.name,
        runs=len(runs),
        mean=checkpoints[-1].mean,
        median=arm_median(samples_of(planned_task, outcomes), arm),
        duds=sum(run.is_dud for run in runs) if planned_task.task().score else None,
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
            samples = samples_of(planned_task, runs, methodcaller("value_at", axis, spent))
            for arm, points in found[axis].items():
                if mean := arm_mean(samples, arm):
                    points.append((spent, mean))
    return found
