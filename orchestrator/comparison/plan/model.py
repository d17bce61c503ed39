"""What a comparison is to run. Stored as comparison.json: add fields with defaults, change none."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct, field

from orchestrator.comparison.plan.shared_start import split_budget
from orchestrator.comparison.stats.contrasts import Method
from orchestrator.comparison.stats.design import ComparisonDesign
from orchestrator.task.schema import Task

FORMAT = 2  # the first release would resume a newer plan by its own method, so it must refuse


class StartPoint(Struct, frozen=True):
    """A snapshot of another run, from which every arm goes on."""

    written: str  # as after --from
    run: str
    snapshot: int


class PlannedTask(Struct):
    """One task, resolved for each arm."""

    name: str
    arms: dict[str, dict[str, Any]]
    starts: tuple[StartPoint, ...] = ()
    shared_start: float | None = None  # its share of the budget
    # These are found when its files are frozen.
    image: str = ""
    scorer_image: str = ""  # if the scorer has one of its own
    commit: str | None = None
    prompts: dict[str, dict[str, str]] = {}  # by arm, the digests of its own templates

    @property
    def start_names(self) -> list[str | None]:
        """None stands for the task's own workspace."""
        return [start.written for start in self.starts] or [None]

    def task(self, arm: str | None = None) -> Task:
        """With no arm, any one's: enough for what the arms must share."""
        return _validated(json.dumps(self.arms[arm] if arm else next(iter(self.arms.values()))))


@lru_cache(maxsize=256)
def _validated(task_json: str) -> Task:
    """The results ask for a task at every point of every curve."""
    return Task.model_validate(json.loads(task_json))


class CompareInvocation(Struct, frozen=True):
    """The terms from one start of `compare`. Another is added only when they change."""

    time: datetime
    repeats: int
    version: str
    prompts: dict[str, str]  # the digests of the shipped templates


@dataclass(frozen=True)
class PlannedRun:
    """One planned run."""

    run: str
    task: str
    start: str | None
    arm: str
    repeat: int
    is_shared_start: bool = False  # it has the control's strategy, and is no result of any arm

    @property
    def kind(self) -> tuple[str, str, bool]:
        """Runs of one kind have the same task, strategy and budget."""
        return self.task, self.arm, self.is_shared_start


class ComparisonPlan(Struct):
    """A comparison's tasks, arms and repeats, as stored in comparison.json."""

    format: int
    name: str
    rehearsal: bool
    seed: int
    arms: tuple[str, ...]
    control: str
    leases_gpus: bool
    tasks: tuple[PlannedTask, ...]
    invocations: tuple[CompareInvocation, ...] = field(name="sittings")
    chat_models: tuple[str, ...] | None = None  # those that began on chat completions; None: all
    sweep: dict[str, dict[str, str]] = {}  # by arm, its value of each key of --sweep
    method: Method = "means"  # the first release stored none
    stops_early: bool = False  # then `repeats` is the most that it may take

    @property
    def repeats(self) -> int:
        return self.invocations[-1].repeats

    @property
    def equal_terms(self) -> bool:
        """Whether its runs have checkpoints and frozen jobs. The first release's had neither."""
        return self.method != "means"

    @property
    def challengers(self) -> list[str]:
        """The arms other than the control. The first is the primary comparison."""
        return [arm for arm in self.arms if arm != self.control]

    @property
    def strata(self) -> int:
        """How many groups of runs begin alike: one for each start of each task."""
        return sum(len(planned_task.start_names) for planned_task in self.tasks)

    @property
    def shared_start(self) -> float | None:
        return self.tasks[0].shared_start

    @property
    def design(self) -> ComparisonDesign:
        is_paired = self.shared_start is not None
        return ComparisonDesign(
            self.repeats, self.strata, len(self.challengers), self.stops_early, is_paired
        )

    def task_named(self, name: str) -> PlannedTask:
        return next(planned_task for planned_task in self.tasks if planned_task.name == name)

    def task_of(self, planned_run: PlannedRun) -> Task:
        """Its arm's task, with only the part of the budget that this run may spend."""
        task = self.task_named(planned_run.task).task(planned_run.arm)
        if self.shared_start is None:
            return task
        first, rest = split_budget(task.budget, self.shared_start)
        return task.but(budget=first if planned_run.is_shared_start else rest)

    def shared_start_of(self, planned_run: PlannedRun) -> PlannedRun | None:
        """The run that this one goes on from, if there is one."""
        if self.shared_start is None or planned_run.is_shared_start:
            return None
        planned_task = self.task_named(planned_run.task)
        return self._run(planned_task, planned_run.start, None, planned_run.repeat)

    def planned_runs(self) -> list[PlannedRun]:
        """In running order. Each round is shuffled alone, so more repeats move no earlier run."""
        planned_runs: list[PlannedRun] = []
        for repeat in range(1, self.repeats + 1):
            this_round = list(self._round(repeat))
            random.Random(f"{self.seed}/{repeat}").shuffle(this_round)
            planned_runs += dict.fromkeys(filter(None, map(self.shared_start_of, this_round)))
            planned_runs += this_round
        return planned_runs

    def _round(self, repeat: int) -> Iterator[PlannedRun]:
        for planned_task in self.tasks:
            for start in planned_task.start_names:
                for arm in self.arms:
                    yield self._run(planned_task, start, arm, repeat)

    def _run(
        self, planned_task: PlannedTask, start: str | None, arm: str | None, repeat: int
    ) -> PlannedRun:
        """With no arm, the shared start."""
        name = f"{planned_task.name}-" if len(self.tasks) > 1 else ""
        if len(planned_task.starts) > 1:
            name += f"start{planned_task.start_names.index(start) + 1}-"
        name += f"{arm or 'shared-start'}-{repeat}"
        return PlannedRun(name, planned_task.name, start, arm or self.control, repeat, not arm)
