"""Holds a working instance to its limits: warns it, ends it, and stops the step under way."""

import asyncio
import time

from orchestrator.journal import events as e
from orchestrator.supervisor.checks.score_requests import ScoreRequests
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.limits import triggers, usage
from orchestrator.support.units import limits_in_words

_POLL = 0.1
_GRACE_FOR_A_PERSON = 10.0  # they are waiting
_REACHED_BY_A_STEP = ("steps", "budget_steps", "share", "fork")


class InstanceLimits:
    """The limits of the lane's present instance, read against the running clock."""

    def __init__(self, log: LaneLog, requests: ScoreRequests, prompts: RunPrompts) -> None:
        self._log = log
        self._requests = requests
        self._prompts = prompts
        self._instance = log.instance
        self._state = log.run_state
        self.cutoff = asyncio.Event()  # set when the step under way must stop

    @property
    def _unrecorded(self) -> float:
        return self._log.clock.read() - self._log.state.spent.seconds

    @property
    def _is_rehearsing_a_command(self) -> bool:
        """A rehearsal's limits on steps are made up, so they must cut none of its commands."""
        return self._state.created.rehearsal and bool(self._instance.thread.unanswered)

    def is_over(self) -> bool:
        by = triggers.due(self._state, self._instance, self._unrecorded)
        if by and not (by in _REACHED_BY_A_STEP and self._is_rehearsing_a_command):
            self.trigger(by)
        return self._instance.ended_by is not None

    def trigger(self, by: e.EndedBy, detail: str = "") -> None:
        if self._instance.ended_by is None:
            self._log.record(e.Triggered(by, detail))

    def near_limit(self) -> e.EndedBy | None:
        return usage.near_limit(self._state, self._instance, self._unrecorded)

    def footer(self) -> str:
        """What is left, to add to a step's last result; and, once, the warning."""
        if self.is_over():
            return ""
        warns = not self._instance.announced and self.near_limit() is not None
        if warns:
            self._log.record(e.ResetAnnounced())
        left = limits_in_words(**usage.nearest_left(self._state, self._instance, self._unrecorded))
        return self._prompts.render("footer", left=left, warns=warns)

    async def enforce_deadline(self) -> None:
        while not self.is_over():
            await asyncio.sleep(_POLL)
        triggered = time.monotonic()
        while time.monotonic() - triggered < self._grace():
            await asyncio.sleep(_POLL)
        await self._requests.close()
        self.cutoff.set()

    async def interrupt_waits(self) -> None:
        """A wait gets no grace, and does not hold up a message or the warning."""
        previous: str | None = "unknown"
        while True:
            cause = self._wake_cause()
            if cause != previous or cause == "over":
                why = cause and self._prompts.render("wait_interrupted", cause=cause)
                self._requests.set_wake_reason(why)
            previous = cause
            await asyncio.sleep(_POLL)

    def _wake_cause(self) -> str | None:
        if self._instance.ended_by:
            return "over"
        if self._log.state.notices:
            return "message"
        if self._instance.announced or self._state.created.rehearsal:
            return None
        return "warning" if self.near_limit() else None

    def _grace(self) -> float:
        state = self._state
        limits = [
            *usage.budget_usage(state, self._unrecorded),
            *usage.lane_usage(state, self._log.number, self._unrecorded),
        ]
        out_of_time = any(limit.unit == "time" and limit.share >= 1 for limit in limits)
        if out_of_time or state.ending == "until":
            return 0  # these limits are hard
        grace = state.task.reset.grace
        by_a_person = state.ending == "stop" or self._instance.ended_by == "reset"
        return min(grace, _GRACE_FOR_A_PERSON) if by_a_person else grace
