"""Which planned runs are still needed, and which of them may start now.

This is worked out from the runs' journals alone, so it comes out the same after a crash.
"""

import math

from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun
from orchestrator.comparison.results.outcome import Outcomes
from orchestrator.comparison.results.samples import samples_of
from orchestrator.comparison.stats.sequential import StopDecision, decide


class RoundProgress:
    """How far a comparison has got, as of the outcomes that it is given."""

    def __init__(self, plan: ComparisonPlan, outcomes: Outcomes) -> None:
        self._plan = plan
        self._outcomes = dict(outcomes)
        self.decisions = self._decide() if plan.stops_early else {}  # by arm, but the control
        self.unfinished = [
            run for run, outcome in outcomes.items() if not outcome.counted and self.needs(run)
        ]

    def needs(self, planned_run: PlannedRun) -> bool:
        if self._has_nothing_to_do(planned_run):
            return False
        served = self._decisions_served(planned_run)
        return not served or any(not d.stopped or planned_run.repeat <= d.rounds for d in served)

    def may_start(self, planned_run: PlannedRun, at_once: int) -> bool:
        start = self._plan.shared_start_of(planned_run)
        if start and not self._outcomes[start].counted:
            return False
        waiting = [decision.rounds for decision in self.open_decisions(planned_run)]
        if not waiting or planned_run.repeat <= self._plan.design.looks.start:
            return True
        return planned_run.repeat <= max(waiting) + self.rounds_at_once(at_once)

    def rounds_at_once(self, at_once: int) -> int:
        """Just enough to keep every job busy, since a look may make the later ones needless."""
        arms = len(self._plan.arms) - sum(bool(d.stopped) for d in self.decisions.values())
        return math.ceil(at_once / (arms * self._plan.strata))

    def open_decisions(self, planned_run: PlannedRun) -> list[StopDecision]:
        """Those that this run may yet help to make."""
        return [d for d in self._decisions_served(planned_run) if not d.stopped]

    def _decisions_served(self, planned_run: PlannedRun) -> list[StopDecision]:
        """The control's runs, and the shared starts, serve every other arm."""
        arm = planned_run.arm
        return [self.decisions[arm]] if arm in self.decisions else list(self.decisions.values())

    def _has_nothing_to_do(self, planned_run: PlannedRun) -> bool:
        start = self._plan.shared_start_of(planned_run)
        return bool(start and self._outcomes[start].finished_the_task)

    def _decide(self) -> dict[str, StopDecision]:
        plan = self._plan
        samples = [sample for task in plan.tasks for sample in samples_of(task, self._outcomes)]
        return {
            arm: decide(samples, arm, plan.control, plan.design, self._whole_rounds(arm))
            for arm in plan.challengers
        }

    def _whole_rounds(self, arm: str) -> int:
        """A look waits for every run of its rounds: those that end first may be unlike the rest."""
        open_rounds = (
            run.repeat
            for run, outcome in self._outcomes.items()
            if run.arm in (arm, self._plan.control)
            if not (outcome.counted or self._has_nothing_to_do(run))
        )
        return min(open_rounds, default=self._plan.repeats + 1) - 1
