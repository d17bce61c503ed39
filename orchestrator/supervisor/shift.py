"""An instance at work: from its first step until a trigger has stopped its last."""

import asyncio
import math
import time

from orchestrator.agents.base import Agent, Oversight
from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.meter.admission import BudgetSpent
from orchestrator.models.base import Overflow, Rejected
from orchestrator.records import Prompt, Reply
from orchestrator.supervisor import opening, scoring, triggers, window
from orchestrator.supervisor.compaction import compact
from orchestrator.supervisor.completion import check_done
from orchestrator.supervisor.desk import Desk
from orchestrator.supervisor.lane import LiveLane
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
        self._agent: Agent = lane.agent()
        self._desk = Desk(lane)
        self._cutoff = asyncio.Event()

    async def work(self) -> None:
        lane = self._lane
        if "work" not in self._instance.threads:
            self._agent.begin(*opening.first_words(lane, self._instance.started.briefing))
        with lane.clock.running():
            async with alongside(self._enforce_deadline(), self._desk.serve()):
                while not self._is_over():
                    await self._take_turn()
                await self._desk.close()

    async def _take_turn(self) -> None:
        lane, thread = self._lane, self._instance.thread
        await lane.shell.ready()  # no request is paid for while the sandbox is down
        if lane.state.notices and not thread.unanswered:
            self._agent.tell("notice", "\n\n".join(lane.state.notices))
        reply = thread.last_reply
        try:
            if reply and not reply.calls and (reply.stop != "pause" or not reply.blocks):
                await unless(window.reaches(self._state, window.CLOSING), self._on_idle(reply))
            elif not thread.unanswered and (why := triggers.compaction_due(self._state, thread)):
                await unless(self._cutoff.wait, compact(lane, why))
            else:
                await self._step()
        except CutOff:
            pass
        except BudgetSpent as spent:
            self._trigger(spent.limit)
        except Paused:
            if not self._state.is_called_off:  # if it is, there is still a note to write
                raise

    async def _step(self) -> None:
        try:
            await self._agent.step(Oversight(self._cutoff.wait, self._footer, self._desk.quiet))
        except Overflow as error:
            if all(isinstance(message, Prompt) for message in self._instance.thread.messages):
                raise Rejected(
                    f"Even a fresh context does not fit the model's window. {error} Shorten the "
                    "goal or briefing, lower model.max_tokens, or give the server a larger window."
                ) from None
            if self._state.task.reset.enabled:
                self._trigger("overflow")
            else:
                await unless(self._cutoff.wait, compact(self._lane, "overflow"))

    async def _on_idle(self, reply: Reply) -> None:
        """An agent that stops talking has not finished until a measurement says so."""
        lane, findings = self._lane, ""
        await self._desk.quiet()
        with lane.clock.paused():
            snapshot = await lane.snapshot()
            await scoring.score_if_changed(lane, snapshot)
            if reply.stop == "end":
                findings = await check_done(lane, snapshot, claim=reply.text)
        if self._is_over():
            return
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

    def _trigger(self, by: e.EndedBy) -> None:
        if self._instance.ended_by is None:
            self._lane.record(e.Triggered(by))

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
        out_of_time = state.spent.seconds + self._unrecorded >= (state.budget.time or math.inf)
        if out_of_time or state.ending == "until":
            return 0  # these limits are hard
        by_a_person = state.ending == "stop" or self._instance.ended_by == "reset"
        return min(grace, _GRACE_FOR_A_PERSON) if by_a_person else grace

    def _footer(self) -> str:
        state, instance = self._state, self._instance
        if self._is_over():
            return ""
        left = triggers.seconds_left(state, instance, self._unrecorded)
        lines = [] if left is None else [f"[{rough_duration(left)} left in this session]"]
        if not instance.announced and triggers.is_near(state, instance, self._unrecorded):
            self._lane.record(e.ResetAnnounced())
            lines.append(_WARNING)
        return "\n".join(lines)
