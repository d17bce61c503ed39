"""An instance at work: from its first step until a trigger has stopped its last."""

import asyncio
import time
from contextlib import aclosing

from orchestrator.agents.base import Oversight
from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.meter.admission import BudgetSpent
from orchestrator.models.base import Overflow, Refused, Rejected
from orchestrator.records import Reply
from orchestrator.supervisor import opening, workers
from orchestrator.supervisor.checks import scoring
from orchestrator.supervisor.checks.completion import check_done
from orchestrator.supervisor.checks.desk import Desk
from orchestrator.supervisor.compaction import Compactor
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.limits import gauges, triggers, window
from orchestrator.supervisor.lookout import Lookout
from orchestrator.task.units import rough_duration
from orchestrator.waiting import CutOff, alongside, unless

_POLL = 0.1
_GRACE_FOR_A_PERSON = 10.0  # they are waiting
_WARNING = (
    "[This session ends soon. Finish or park what you are doing, and commit what is worth keeping.]"
)


class Shift:
    def __init__(self, lane: LiveLane) -> None:
        self._lane, self._instance, self._state = lane, lane.instance, lane.run.state
        self._agent = workers.worker(lane)
        self._desk, self._lookout, self._compactor = Desk(lane), Lookout(lane), Compactor(lane)
        self._cutoff = asyncio.Event()

    async def work(self) -> None:
        lane = self._lane
        if "work" not in self._instance.threads:
            self._agent.begin(*opening.first_words(lane, self._instance.started.briefing))
        with lane.clock.running():
            async with (
                aclosing(self._agent),
                aclosing(self._compactor),
                alongside(self._enforce_deadline(), self._desk.serve()),
            ):
                while not self._is_over():
                    await self._take_turn()
                await self._desk.close()

    async def _take_turn(self) -> None:
        try:
            await self._lane.shell.ready()  # no request is paid for while the sandbox is down
            if not self._instance.thread.unanswered:
                await unless(self._cutoff.wait, self._between_steps())
            if not (self._idle_reply or self._is_over()):
                await self._step()
            if (reply := self._idle_reply) and not self._state.is_called_off:
                await unless(window.reaches(self._state, window.CLOSING), self._on_idle(reply))
        except CutOff:
            pass
        except BudgetSpent as spent:
            self._trigger(spent.limit, spent.detail)
        except Paused:
            if not self._state.is_called_off:  # if it is, there is still a note to write
                raise

    @property
    def _idle_reply(self) -> Reply | None:
        reply = self._instance.thread.last_reply
        goes_on = reply and (reply.calls or (reply.stop == "pause" and reply.blocks))
        return None if goes_on else reply

    async def _between_steps(self) -> None:
        """Look for signals, shorten the thread if it is time, and pass on any notices."""
        task, instance, lookout = self._state.task, self._instance, self._lookout
        await self._desk.tidy()
        await lookout.look()
        if task.reset.enabled and lookout.raised(task.reset.signals, instance.own_steps):
            self._trigger("stuck")
            return
        # An idle reply is dealt with first, and an outside agent compacts for itself.
        if not (instance.thread.last_reply or workers.is_outside(self._lane)):
            self._compactor.adopt_background()
            why = triggers.compaction_due(self._state, instance.thread)
            if why := why or lookout.raised(task.compact.signals, instance.thread.replies):
                await self._compactor.compact(why)
        if notices := self._lane.state.notices:
            self._agent.tell("notice", "\n\n".join(notices))

    async def _step(self) -> None:
        try:
            oversight = Oversight(self._cutoff.wait, self._footer, self._desk.quiet, self._is_over)
            await self._agent.step(oversight)
        except Overflow as error:
            if self._instance.thread.is_fresh:
                if isinstance(error, Refused):
                    raise error.rejection from None
                raise Rejected(
                    f"The provider does not take even a fresh context. {error} Shorten the goal or "
                    "briefing, lower model.max_tokens, or give the server a larger window."
                ) from None
            if self._state.task.reset.enabled:
                self._trigger("overflow", str(error))
            else:
                self._lane.record(e.Warned(f"The conversation cannot go on. {error}"))
                await unless(self._cutoff.wait, self._compactor.compact("overflow"))

    async def _on_idle(self, reply: Reply) -> None:
        """An agent that stops talking has not finished until a measurement says so."""
        lane, findings = self._lane, ""
        if lane.run.task.wants_answers and reply.stop == "end" and reply.text:
            self._trigger("answered")
            return
        await self._desk.quiet()
        with lane.clock.paused():
            snapshot = await lane.snapshot()
            await scoring.score_if_changed(lane, snapshot)
            if reply.stop == "end" and self._instance.ended_by != "target":
                findings = await check_done(lane, snapshot, claim=reply.text)
        lane.record(e.Idled(snapshot.tree))
        if self._is_over():
            return
        if self._instance.idles % 2 == 0 and lane.run.task.reset.enabled:
            self._trigger("idle")
        else:
            cut_off = reply.stop == "length"
            nudge = lane.run.templates.render("nudge", cut_off=cut_off, findings=findings)
            self._agent.tell("nudge", nudge)

    @property
    def _unrecorded(self) -> float:
        return self._lane.clock.read() - self._lane.state.spent.seconds

    def _is_over(self) -> bool:
        if by := triggers.due(self._state, self._instance, self._unrecorded):
            self._trigger(by)
        return self._instance.ended_by is not None

    def _trigger(self, by: e.EndedBy, detail: str = "") -> None:
        if self._instance.ended_by is None:
            self._lane.record(e.Triggered(by, detail))

    async def _enforce_deadline(self) -> None:
        while not self._is_over():
            await asyncio.sleep(_POLL)
        triggered = time.monotonic()
        while time.monotonic() - triggered < self._grace():
            await asyncio.sleep(_POLL)
        await self._desk.close()
        self._cutoff.set()

    def _grace(self) -> float:
        state, grace = self._state, self._state.task.reset.grace
        limits = [
            *gauges.budget_gauges(state, self._unrecorded),
            *gauges.lane_gauges(state, self._lane.number, self._unrecorded),
        ]
        out_of_time = any(gauge.unit == "time" and gauge.share >= 1 for gauge in limits)
        if out_of_time or state.ending == "until":
            return 0  # these limits are hard
        by_a_person = state.ending == "stop" or self._instance.ended_by == "reset"
        return min(grace, _GRACE_FOR_A_PERSON) if by_a_person else grace

    def _footer(self) -> str:
        state, instance = self._state, self._instance
        if self._is_over():
            return ""
        left = gauges.seconds_left(state, instance, self._unrecorded)
        lines = [] if left is None else [f"[{rough_duration(left)} left in this session]"]
        if not instance.announced and gauges.is_near(state, instance, self._unrecorded):
            self._lane.record(e.ResetAnnounced())
            lines.append(_WARNING)
        return "\n".join(lines)
