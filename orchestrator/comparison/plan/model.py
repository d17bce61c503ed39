"""What a comparison is to run. Stored as comparison.json: add fields with defaults, change none."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from orchestrator.comparison.stats.method import Method
from orchestrator.task.schema import Task

FORMAT = 1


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
        return Task.model_validate(self.arms[arm] if arm else next(iter(self.arms.values())))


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

    def task_named(self, name: str) -> PlannedTask:
        return next(planned_task for planned_task in self.tasks if planned_task.name == name)

    def planned_runs(self) -> list[PlannedRun]:
        """In running order. Each round is shuffled alone, so more repeats move no earlier run."""
        planned_runs = []
        for repeat in range(1, self.repeats + 1):
            this_round = list(self._round(repeat))
            random.Random(f"{self.seed}/{repeat}").shuffle(this_round)
            planned_runs += this_round
        return planned_runs

    def _round(self, repeat: int) -> Iterator[PlannedRun]:
        for planned_task in self.tasks:
            for number, start in enumerate(planned_task.start_names, 1):
                prefix = f"{planned_task.name}-" if len(self.tasks) > 1 else ""
                prefix += f"start{number}-" if len(planned_task.starts) > 1 else ""
                for arm in self.arms:
                    yield PlannedRun(
                        f"{prefix}{arm}-{repeat}", planned_task.name, start, arm, repeat
                    )
