"""Follows one instance, and joins what holds at each step into episodes."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from orchestrator.journal import events as e
from orchestrator.signals import Finding, Trajectory, read
from orchestrator.signals.measures import LEAST_THINKING, usual
from orchestrator.task.signals import JUDGED, SignalName

SCHEMA = 1

Format = Literal["run", "atif", "claude-code", "pi"]


@dataclass
class Episode:
    signal: str
    first_step: int
    last_step: int
    due_step: int  # where it first held, and so would have triggered
    peak: float
    evidence: str  # at the peak
    model_labelled: bool


@dataclass
class InstanceDiagnosis:
    number: int
    steps: int
    ended_by: str | None
    episodes: list[Episode]
    not_measured: dict[SignalName, str]  # why not
    lane: int = 1


@dataclass
class Diagnosis:
    source: str
    format: Format
    instances: list[InstanceDiagnosis]
    rehearsal: bool = False
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | asdict(self)


class Examination:
    def __init__(self, trajectory: Trajectory, thresholds: Mapping[SignalName, float]) -> None:
        self._trajectory, self.thresholds = trajectory, thresholds
        self._episodes: list[Episode] = []
        self._latest: dict[str, Episode] = {}
        self._has_context = False

    def add(self, event: e.Event) -> None:
        match event:
            case e.Replied(purpose="work"):
                self._close_step()
                self._has_context |= event.usage.context > 0
            case e.Signalled(judged=True):  # the others are measured again here
                self._note(event, judged=True)
        self._trajectory.add(event)

    def finish(self, number: int, ended_by: str | None = None) -> InstanceDiagnosis:
        self._close_step()
        episodes = sorted(self._episodes, key=lambda episode: episode.due_step)
        return InstanceDiagnosis(number, self._trajectory.length, ended_by, episodes, self._gaps())

    def _close_step(self) -> None:
        for finding in read(self._trajectory, self.thresholds):
            self._note(finding, judged=False)

    def _note(self, found: Finding | e.Signalled, judged: bool) -> None:
        episode = self._latest.get(found.name)
        if episode is None or found.first_step > episode.last_step + 1:
            steps = found.first_step, found.last_step, self._trajectory.length
            self._latest[found.name] = Episode(
                found.name, *steps, found.value, found.evidence, judged
            )
            self._episodes.append(self._latest[found.name])
            return
        episode.last_step = max(episode.last_step, found.last_step)
        if found.value > episode.peak:
            episode.peak, episode.evidence = found.value, found.evidence

    def _gaps(self) -> dict[SignalName, str]:
        trajectory, gaps = self._trajectory, dict[SignalName, str]()
        if not self._has_context:
            gaps["context"] = "no token counts"
        if not any(trajectory.thinking.early):
            gaps["thinking_decay"] = "no thinking counts"
        elif not trajectory.thinking.is_full:
            gaps["thinking_decay"] = "too few steps"
        elif usual(trajectory.thinking.early) < LEAST_THINKING:
            gaps["thinking_decay"] = "too little thinking at the start"
        if not trajectory.edit_sizes.is_full:
            gaps["shrinking_edits"] = "too few edits"
        if not trajectory.attempts:
            gaps["plateau"] = "no scores"
        asked = {*self.thresholds, *self._latest}
        return gaps | {name: "no judge was asked" for name in JUDGED if name not in asked}


def examine(events: Iterable[e.Event], number: int = 1) -> InstanceDiagnosis:
    """An instance from another tool, which has no scores and no thresholds of its own."""
    examination = Examination(Trajectory(), {})
    for event in events:
        examination.add(event)
    return examination.finish(number)
