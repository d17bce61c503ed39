"""Follows one instance, and joins what holds at each step into episodes."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from orchestrator.diagnose.coverage import Coverage
from orchestrator.journal import events as e
from orchestrator.signals import Finding, Trajectory, read
from orchestrator.signals.steps import Edit
from orchestrator.snapshots.differences import Difference
from orchestrator.task.sections.signals import DEFAULTS, JUDGED, SignalName

SCHEMA = 1

Format = Literal["run", "atif", "claude-code", "pi"]


@dataclass
class Episode:
    """A stretch of steps in which one signal held."""

    signal: str
    first_step: int
    last_step: int
    due_step: int  # where it first held, and so would have triggered
    peak: float
    evidence: str  # at the peak
    model_labelled: bool


@dataclass
class InstanceDiagnosis:
    """What was found in one instance, and what could not be looked for."""

    number: int
    steps: int
    ended_by: str | None
    episodes: list[Episode]
    not_measured: dict[SignalName, str]  # why not
    lane: int = 1


@dataclass
class Diagnosis:
    """All that `diagnose` reports."""

    source: str
    format: Format
    instances: list[InstanceDiagnosis]
    rehearsal: bool = False
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | asdict(self)


class EpisodeTracker:
    """Takes an instance's events in order, and gives its diagnosis."""

    def __init__(self, trajectory: Trajectory, thresholds: Mapping[SignalName, float]) -> None:
        self._trajectory = trajectory
        self.thresholds = thresholds
        self._episodes: list[Episode] = []
        self._latest: dict[str, Episode] = {}
        self._coverage = Coverage()
        self._named: set[str] = set()  # the files that calls edited, since the last snapshot
        self._found: list[Difference] | None = []  # by the snapshots of the present step
        self._has_snapshot = False  # in the present step

    def add(self, event: e.Event) -> None:
        match event:
            case e.Replied(purpose="work"):
                self._close_step()
            case e.Signalled(judged=True):  # the others are measured again here
                self._note(event, judged=True)
        self._trajectory.add(event)

    def add_snapshot(self, found: list[Difference] | None) -> None:
        """What changed since the snapshot before. None if that is no longer known."""
        self._has_snapshot = True
        self._found = None if found is None or self._found is None else self._found + found

    def finish(self, number: int, ended_by: str | None = None) -> InstanceDiagnosis:
        self._close_step()
        episodes = sorted(self._episodes, key=lambda episode: episode.due_step)
        return InstanceDiagnosis(number, self._trajectory.length, ended_by, episodes, self._gaps())

    def _close_step(self) -> None:
        if not self._trajectory.steps:
            return
        # Not before now: a call that edits and then scores is answered after its snapshot.
        self._named |= {edit.path for edit in self._trajectory.steps[-1].edits}
        if self._has_snapshot:
            self._add_found_edits()
        self._coverage.add_step(self._trajectory.steps[-1])
        for finding in read(self._trajectory, self.thresholds):
            self._note(finding, judged=False)

    def _add_found_edits(self) -> None:
        named = {posixpath.basename(path) for path in self._named}  # a call may have used `cd`
        edits = [
            # As with calls, a new file's size says nothing about how bold the changes are.
            Edit(x.path, hash(x.before), hash(x.after), x.lines if x.before else None)
            for x in self._found or ()
            if posixpath.basename(x.path) not in named
        ]
        self._trajectory.add_found_edits(edits)
        files = None if self._found is None else [edit.path for edit in edits]
        self._coverage.add_snapshot(self._trajectory.length, files)
        self._named = set()
        self._found = []
        self._has_snapshot = False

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
            episode.peak = found.value
            episode.evidence = found.evidence

    def _gaps(self) -> dict[SignalName, str]:
        repeats = self.thresholds.get("repetition", DEFAULTS["repetition"])
        gaps = self._coverage.gaps(self._trajectory, repeats)
        gaps |= {name: "no judge was asked" for name in JUDGED if name not in self.thresholds}
        return {name: why for name, why in gaps.items() if name not in self._latest}


def diagnose_instance(events: Iterable[e.Event], number: int = 1) -> InstanceDiagnosis:
    """An instance from another tool, which has no scores and no thresholds of its own."""
    tracker = EpisodeTracker(Trajectory(), {})
    for event in events:
        tracker.add(event)
    return tracker.finish(number)
