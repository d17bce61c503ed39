"""Watches an instance for the signals of inertia, and journals them as they appear."""

from collections.abc import Sequence

from orchestrator.journal import events as e
from orchestrator.signals import Finding, Trajectory, read
from orchestrator.supervisor import judge
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.text import plural
from orchestrator.task.sections.signals import JUDGED, SignalName, Watch


class SignalMonitor:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._instance = lane.instance
        self._task = lane.run.task
        if self._instance.number not in lane.trajectories:
            trajectory = Trajectory(self._instance.best_at_start, self._task.score)
            lane.trajectories = {self._instance.number: trajectory}
        self._trajectory = lane.trajectories[self._instance.number]
        self._levels = self._task.thresholds
        self._holding: dict[SignalName, Finding] = {}

    async def look(self) -> None:
        """Call it between steps. Only a signal that the task watches is worth a judge."""
        unread = self._instance.unread
        self._instance.unread = []
        if not unread:
            return
        for event in unread:
            self._trajectory.add(event)
        found = read(self._trajectory, self._levels)
        for name in self._levels.keys() & JUDGED:
            found += await self._judged(name)
        for finding in found:
            if finding.name not in self._holding:
                self._record(finding)
        self._holding = {finding.name: finding for finding in found}

    def raised(self, watches: Sequence[Watch], steps: int) -> SignalName | None:
        """The first watched signal that holds, once `steps` is long enough to judge by."""
        for watch in watches if steps >= self._task.reset.min_steps else ():
            finding = self._holding.get(watch.name)
            # A signal lingers in its window; what an earlier thread did is not held against this.
            if finding and finding.value >= watch.level and self._is_recent(finding, steps):
                self._record(finding)
                return watch.name
        return None

    def _is_recent(self, finding: Finding, steps: int) -> bool:
        return finding.last_step > self._trajectory.length - steps

    async def _judged(self, name: SignalName) -> list[Finding]:
        step = self._instance.own_steps
        every = self._task.judge.every
        judged = self._instance.judged.get(name)
        if step - (judged.step if judged else 0) >= every:
            ask = judge.struggle if name == "struggle" else judge.no_alternative
            judged = await ask(self._lane)
        if judged is None or judged.value is None or judged.value < self._levels[name]:
            return []
        evidence = (
            f"A judge marked {judged.value:.0%} of the latest steps as stuck."
            if name == "struggle"
            else f"A judge found no real alternative {plural(int(judged.value), 'time')} in a row."
        )
        return [Finding(name, judged.value, max(judged.step - every + 1, 1), judged.step, evidence)]

    def _record(self, finding: Finding) -> None:
        known = self._instance.signals.get(finding.name)
        if known is None or known.last_step != finding.last_step:
            steps = finding.first_step, finding.last_step
            judged = finding.name in JUDGED
            self._lane.record(
                e.Signalled(finding.name, finding.value, *steps, finding.evidence, judged)
            )
