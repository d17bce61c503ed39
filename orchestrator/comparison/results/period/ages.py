"""Gains, thinking and edits, by the age of the instance that made them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.signals.trajectory import Trajectory

AgeUnit = Literal["seconds", "steps"]

_BINS = 10


@dataclass(slots=True)
class AgedStep:
    """One step, with the age of its instance in both units."""

    seconds: float
    steps: int
    is_in_first_instance: bool
    thinking: int | None  # tokens
    edited_lines: int = 0
    gains: int = 0  # new bests of its lane, among the scorings that the agent asked for


class AgeRecorder:
    """Folds a run's events into its steps."""

    def __init__(self) -> None:
        self.steps: list[AgedStep] = []
        self._trajectories: dict[int, Trajectory] = {}  # by lane, of its present instance
        self._latest: dict[int, AgedStep] = {}  # likewise

    def add(self, event: e.Event, state: RunState) -> None:
        """`state` is the run's after that event."""
        lane = state.lanes[event.lane]
        if isinstance(event, e.InstanceStarted):
            self._trajectories[lane.number] = Trajectory()
            self._latest.pop(lane.number, None)
        if lane.instance is None:
            return
        trajectory = self._trajectories[lane.number]
        trajectory.add(event)
        if isinstance(event, e.Replied) and event.purpose == "work":
            spent = lane.instance.spent
            is_first = lane.instance.number == 1
            step = AgedStep(spent.seconds, spent.steps, is_first, trajectory.steps[-1].thinking)
            self._latest[lane.number] = step
            self.steps.append(step)
        elif latest := self._latest.get(lane.number):
            latest.edited_lines = sum(edit.lines or 0 for edit in trajectory.steps[-1].edits)
            if isinstance(event, e.Scored) and event.by == "agent":
                latest.gains += lane.best is event


@dataclass(frozen=True)
class AgeBin:
    """The steps that were taken at about one age."""

    age: float  # their mean
    steps: int
    gains_per_100_steps: float
    thinking: float | None  # the mean, in tokens
    edited_lines: float | None  # the median, of the steps that edited


def by_age(steps: Sequence[AgedStep], unit: AgeUnit) -> list[AgeBin]:
    """In up to ten ranges of equal width, from the youngest."""
    ages: list[float] = [getattr(step, unit) for step in steps]
    width = max(ages, default=0) / _BINS or 1
    width = math.ceil(width) if unit == "steps" else width
    groups: list[list[AgedStep]] = [[] for _ in range(_BINS)]
    for age, step in zip(ages, steps, strict=True):
        groups[min(max(math.ceil(age / width), 1), _BINS) - 1].append(step)
    return [_summarise(group, unit) for group in groups if group]


def _summarise(steps: list[AgedStep], unit: AgeUnit) -> AgeBin:
    thinking = [step.thinking for step in steps if step.thinking is not None]
    edits = [step.edited_lines for step in steps if step.edited_lines]
    return AgeBin(
        age=fmean(getattr(step, unit) for step in steps),
        steps=len(steps),
        gains_per_100_steps=100 * fmean(step.gains for step in steps),
        thinking=fmean(thinking) if thinking else None,
        edited_lines=median(edits) if edits else None,
    )
