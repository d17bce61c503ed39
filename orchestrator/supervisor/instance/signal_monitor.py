"""Watches an instance for the signals of inertia, and journals them as they appear."""

from collections.abc import Sequence

from orchestrator.journal import events as e
from orchestrator.signals import Finding, Trajectory, read
from orchestrator.supervisor.judge import Judge
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.text import plural
from orchestrator.task.sections.signals import JUDGED, SignalName, Watch


class SignalMonitor:
    """Keeps the trajectory of a lane's instance, which outlasts its being parked."""

    def __init__(self, log: LaneLog, judge: Judge) -> None:
        self._log = log
        self._judge = judge
        self._task = log.task
        self._levels = log.task.thresholds
        self._trajectories: dict[int, Trajectory] = {}  # only that of the present instance
        self._holding: dict[SignalName, Finding] = {}

    def begin(self) -> None:
        """Call it when an instance starts or goes on."""
        instance = self._log.instance
        self._holding = {}
        if instance.number not in self._trajectories:
            trajectory = Trajectory(instance.best_at_start, self._task.score)
            self._trajectories = {instance.number: trajectory}

    @property
    def _trajectory(self) -> Trajectory:
        return self._trajectories[self._log.instance.number]

    async def update(self) -> None:
        """Call it between steps. Only a signal that the task watches is worth a judge."""
        unread = self._log.instance.unread
        self._log.instance.unread = []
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

    def triggered(self, watches: Sequence[Watch], steps: int) -> SignalName | None:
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
        step = self._log.instance.own_steps
        every = self._task.judge.every
        judged = self._log.instance.judged.get(name)
        if step - (judged.step if judged else 0) >= every:
            ask = self._judge.struggle if name == "struggle" else self._judge.no_alternative
            judged = await ask()
        if judged is None or judged.value is None or judged.value < self._levels[name]:
            return []
        evidence = (
            f"A judge marked {judged.value:.0%} of the latest steps as stuck."
            if name == "struggle"
            else f"A judge found no real alternative {plural(int(judged.value), 'time')} in a row."
        )
        return [Finding(name, judged.value, max(judged.step - every + 1, 1), judged.step, evidence)]

    def _record(self, finding: Finding) -> None:
        known = self._log.instance.signals.get(finding.name)
        if known is None or known.last_step != finding.last_step:
            steps = finding.first_step, finding.last_step
            judged = finding.name in JUDGED
            self._log.record(
                e.Signalled(finding.name, finding.value, *steps, finding.evidence, judged)
            )
