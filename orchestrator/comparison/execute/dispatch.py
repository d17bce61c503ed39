"""Starts planned runs in order, as --jobs, devices and money allow."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from orchestrator.comparison.execute.job import RunJob, Tell
from orchestrator.comparison.execute.local import Executor
from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan.costs import most_costs
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun
from orchestrator.comparison.plan.rounds import RoundProgress
from orchestrator.comparison.results.numbers import how_it_ended
from orchestrator.comparison.results.outcome import RunOutcome, read_outcome
from orchestrator.comparison.results.verdict import why_it_stopped
from orchestrator.errors import InputError, OrchestrateError, PauseReason
from orchestrator.support.aio import in_thread
from orchestrator.support.units import rough_money

_INFRASTRUCTURE = (*get_args(PauseReason), "crash")
_HITS_EVERY_RUN = ("no_credit", "disk_full")


class Dispatcher:
    """Keeps `outcomes` current. Raises InputError if a begun run's device is not among `gpus`."""

    def __init__(
        self,
        folder: ComparisonFolder,
        plan: ComparisonPlan,
        outcomes: dict[PlannedRun, RunOutcome],
        executor: Executor,
        gpus: Sequence[str],
        max_cost: float | None,
        tell: Tell,
    ) -> None:
        self._folder = folder
        self._plan = plan
        self._outcomes = outcomes
        self._executor = executor
        self._gpus = gpus
        self._max_cost = max_cost
        self._tell = tell
        self._most_costs = {} if max_cost is None else most_costs(plan, outcomes)
        self._rounds = RoundProgress(plan, outcomes)
        # Runs that have begun go first: their paused sandboxes hold memory, and perhaps a device.
        unfinished = (s for s in self._rounds.unfinished if not outcomes[s].damaged)
        self._queue = sorted(unfinished, key=lambda planned_run: outcomes[planned_run].never_began)
        self._running: dict[asyncio.Task[None], RunJob] = {}
        self._retried: set[PlannedRun] = set()
        self._halted = False
        for planned_run in self._queue:
            if (gpu := self._pinned(planned_run)) and gpu not in gpus:
                raise InputError(f"{planned_run.run} was begun on GPU {gpu}. Add that to --gpus.")

    async def run(self) -> None:
        """If cancelled, every run is paused first."""
        try:
            while True:
                while job := self._next():
                    self._queue.remove(job.planned_run)
                    self._running[asyncio.create_task(self._run_job(job))] = job
                if not self._running:
                    break
                ended, _ = await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
                for task in ended:
                    planned_run = self._running.pop(task).planned_run
                    task.result()
                    self._follow_up(planned_run)
                self._look()
        finally:
            await self._pause_all()
        if self._halted or not self._queue:
            return
        if any(map(self._may_start, self._queue)):
            self._tell(
                f"Stopping: --max-cost {rough_money(self._max_cost)} cannot pay for another run "
                "in full. Raise it to go on."
            )
        else:
            self._tell("Stopping: the other runs wait for one that is not counted yet.")

    def _look(self) -> None:
        """Drop the runs that have become needless. One that is under way is left to finish."""
        before = self._rounds.decisions
        self._rounds = RoundProgress(self._plan, self._outcomes)
        self._queue = list(filter(self._rounds.needs, self._queue))
        for arm, decision in self._rounds.decisions.items():
            if decision.stopped and not before[arm].stopped:
                self._tell(
                    f"{arm}: {why_it_stopped(decision.stopped, decision.rounds, self._plan)}"
                )

    def _may_start(self, planned_run: PlannedRun) -> bool:
        return self._rounds.may_start(planned_run, self._executor.at_once)

    async def _pause_all(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        for job in self._running.values():
            self._outcomes[job.planned_run] = read_outcome(self._folder.run(job.planned_run))

    def _next(self) -> RunJob | None:
        if self._halted or len(self._running) >= self._executor.at_once:
            return None
        for planned_run in filter(self._may_start, self._queue):
            devices = self._free_devices(planned_run)
            if devices or not self._gpus:
                job = RunJob(self._folder, self._plan, planned_run, next(iter(devices), None))
                return job if self._can_pay_for(planned_run) else None
        return None

    def _pinned(self, planned_run: PlannedRun) -> str | None:
        """A container keeps the device that it was made with."""
        outcome = self._outcomes[planned_run]
        return outcome.gpu if self._gpus and not outcome.never_began else None

    def _free_devices(self, planned_run: PlannedRun) -> list[str]:
        """The least used first. On a cluster an id stands for one device on each worker."""
        leased = [job.gpu for job in self._running.values()]
        pinned = self._pinned(planned_run)
        wanted = sorted([pinned] if pinned else self._gpus, key=leased.count)
        workers = math.ceil(self._executor.at_once / max(len(self._gpus), 1))
        return [gpu for gpu in wanted if leased.count(gpu) < workers]

    def _can_pay_for(self, planned_run: PlannedRun) -> bool:
        """In full: a run that the cap cut short would have had less than the other arms."""
        if self._max_cost is None:
            return True
        live = {planned_run, *(job.planned_run for job in self._running.values())}
        committed = sum(
            self._most_costs[each] if each in live or outcome.cost is None else outcome.cost
            for each, outcome in self._outcomes.items()
            if each in live or not outcome.never_began
        )
        return round(committed, 8) <= self._max_cost

    async def _run_job(self, job: RunJob) -> None:
        planned_run = job.planned_run
        problem = None
        verb = "starts" if self._outcomes[planned_run].never_began else "resumes"
        if self._folder.run(planned_run).is_locked():
            verb = "waits for the other process that is running it"
        self._tell(f"{planned_run.run} {verb}" + ("" if job.gpu is None else f" on GPU {job.gpu}"))
        try:
            await self._executor.perform(job)
        except (OrchestrateError, OSError) as error:
            problem = error
        outcome = await in_thread(read_outcome, self._folder.run(planned_run))
        if problem and not outcome.counted:
            is_refusal = isinstance(problem, InputError) and outcome.never_began
            outcome = replace(outcome, state="failed", message=str(problem))
            outcome.reason = "bad_input" if is_refusal else "error"
            self._halt()
        self._outcomes[planned_run] = outcome

    def _follow_up(self, planned_run: PlannedRun) -> None:
        outcome = self._outcomes[planned_run]
        counted = sum(each.counted for each in self._outcomes.values())
        most = sum(each.counted or self._rounds.needs(run) for run, each in self._outcomes.items())
        self._tell(f"{planned_run.run} {how_it_ended(outcome)} [{counted}/{most}]")
        by_a_person = outcome.reason in ("stop", "signal")
        if (outcome.counted and not outcome.could_afford_no_step) or by_a_person:
            return
        if outcome.reason in _INFRASTRUCTURE and planned_run not in self._retried:
            self._retried.add(planned_run)
            self._queue.insert(0, planned_run)
        elif outcome.reason in _HITS_EVERY_RUN or not self._has_worked(planned_run):
            self._halt()

    def _halt(self) -> None:
        if self._queue and not self._halted:
            self._tell("Starting no more runs, since others would fail the same way.")
        self._halted = True

    def _has_worked(self, planned_run: PlannedRun) -> bool:
        """Whether any run like this one has taken a step. If none can, the rest is money lost."""
        return any(
            outcome.steps
            for each, outcome in self._outcomes.items()
            if each.kind == planned_run.kind
        )
