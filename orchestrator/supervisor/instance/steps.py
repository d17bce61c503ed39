"""An instance at work: from its first step until a trigger has stopped its last."""

import math
from contextlib import aclosing

from orchestrator.agents.base import Agent, StepControl
from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.messages import Reply
from orchestrator.meter.admission import BudgetSpent, Limit
from orchestrator.models.base import Overflow, Refused, Rejected
from orchestrator.supervisor.checks.score_requests import ScoreRequests
from orchestrator.supervisor.instance.compaction import Compactor
from orchestrator.supervisor.instance.limits import InstanceLimits
from orchestrator.supervisor.instance.stops import StopHandler
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.supervisor.limits import deadline, triggers
from orchestrator.support.aio import CutOff, background, run_until

_USEFUL_REPLY = 2000  # tokens
_RESET_FOR: dict[Limit, e.Trigger] = {"budget_cost": "cost", "budget_tokens": "tokens"}


class InstanceRunner:
    """Has an agent take steps until a limit, a signal or a stop ends its instance."""

    def __init__(self, lane: Lane, agent: Agent) -> None:
        log = lane.log
        sandbox = lane.sandbox
        prompts = lane.prompts
        self._lane = lane
        self._agent = agent
        self._log = log
        self._instance = log.instance
        self._state = log.run_state
        self._requests = ScoreRequests(
            log, sandbox, lane.scorer, lane.best_files, lane.completion, prompts
        )
        self._compactor = Compactor(
            log, sandbox, lane.conversations, lane.judge, lane.opening, prompts
        )
        self._limits = InstanceLimits(log, self._requests, prompts)
        self._stops = StopHandler(
            log,
            sandbox,
            agent,
            lane.scorer,
            lane.acceptance,
            lane.completion,
            self._requests,
            self._limits,
            prompts,
        )

    async def work(self) -> None:
        limits = self._limits
        requests = self._requests
        self._lane.signals.begin()
        if "work" not in self._instance.threads:
            self._agent.begin(*self._lane.opening.opening_messages(self._instance.started))
        await self._lane.sandbox.jobs.thaw()
        with self._log.clock.running():
            async with (
                aclosing(self._agent),
                aclosing(self._compactor),
                background(limits.enforce_deadline(), limits.interrupt_waits(), requests.serve()),
            ):
                while not limits.is_over():
                    await self._take_turn()
                    if self._lane.checkpoints.due and not limits.is_over():
                        async with requests.held_back():
                            await self._lane.checkpoints.take_if_due()
                await requests.close()
        await self._lane.sandbox.jobs.freeze()

    async def _take_turn(self) -> None:
        try:
            try:
                await self._step_or_handle_stop()
            except BudgetSpent as spent:
                shortening = self._shorten_for_budget(spent.limit, spent.detail)
                if not await run_until(self._limits.cutoff.wait, shortening):
                    self._limits.trigger(spent.limit, spent.detail)
        except CutOff:
            pass
        except Paused:
            if not self._state.stop_requested:  # if it is, there is still a note to write
                raise

    async def _step_or_handle_stop(self) -> None:
        await self._lane.sandbox.ready()  # no request is paid for while the sandbox is down
        if not self._instance.thread.unanswered:
            await run_until(self._limits.cutoff.wait, self._between_steps())
        if not (self._idle_reply or self._limits.is_over()):
            await self._step()
        if (reply := self._idle_reply) and not self._state.stop_requested:
            await run_until(
                deadline.reaches(self._state, deadline.CLOSING), self._stops.handle(reply)
            )

    @property
    def _idle_reply(self) -> Reply | None:
        reply = self._instance.thread.last_reply
        goes_on = reply and (reply.calls or (reply.stop == "pause" and reply.blocks))
        return None if goes_on else reply

    async def _between_steps(self) -> None:
        """Look for signals, shorten the thread if it is time, and pass on any notices."""
        task = self._state.task
        instance = self._instance
        signals = self._lane.signals
        await self._requests.prune_snapshots(self._lane.snapshots)
        await signals.update()
        if task.reset.enabled and signals.triggered(task.reset.signals, instance.own_steps):
            self._limits.trigger("stuck")
            return
        # An idle reply is dealt with first, and an external agent compacts for itself.
        if not (instance.thread.last_reply or self._log.has_external_agent):
            await self._compactor.adopt_background()
            why = triggers.compaction_due(self._state, instance.thread)
            if why := why or signals.triggered(task.compact.signals, instance.thread.replies):
                await self._compactor.compact(why)
        if not instance.thread.last_reply:
            await self._avoid_short_replies()
        if (notices := self._log.state.notices) and not instance.ended_by:
            self._agent.tell("notice", "\n\n".join(notices))

    async def _step(self) -> None:
        try:
            limits = self._limits
            control = StepControl(
                limits.cutoff.wait, limits.footer, self._requests.time_out, limits.is_over
            )
            await self._agent.step(control)
        except Overflow as error:
            if self._instance.thread.is_fresh:
                if isinstance(error, Refused):
                    raise error.rejection from None
                raise Rejected(
                    f"The provider does not take even a fresh context. {error} Shorten the goal or "
                    "briefing, lower model.max_tokens, or give the server a larger window."
                ) from None
            if self._state.task.reset.enabled:
                self._limits.trigger("overflow", str(error))
            else:
                self._log.record(e.Warned(f"The conversation cannot go on. {error}"))
                await run_until(self._limits.cutoff.wait, self._compactor.compact("overflow"))

    async def _shorten_for_budget(self, limit: Limit, detail: str = "") -> bool:
        """Go on in a fresh or summarised thread, if the budget could pay for more of one."""
        state = self._state
        thread = self._instance.thread
        # If its first step was all that this thread could pay for, a new one would do no better.
        if limit not in _RESET_FOR or thread.replies < 2 or self._instance.ended_by:
            return False
        fresh = self._lane.opening.fresh_prompt_tokens(self._instance.started)
        fresh = max(fresh, thread.first_request) if self._log.has_external_agent else fresh
        if self._reply_room(fresh) <= self._reply_room(thread.most_tokens):
            return False
        if state.task.reset.enabled:
            if len(state.instances) >= (state.budget.instances or math.inf):
                return False
            self._limits.trigger(_RESET_FOR[limit], f"{detail} A fresh context costs less.".strip())
            return True
        # Tomorrow's budget can pay for the whole thread; and a login allows no request of ours.
        if state.is_nightly(limit) or state.task.agent.login:
            return False
        await self._agent.aclose()
        self._lane.conversations.thread("work").close_calls()
        await self._compactor.compact("budget")
        return True

    async def _avoid_short_replies(self) -> None:
        """Near the end of a budget, a long thread leaves room only for replies that get cut off."""
        if not self._state.in_flight:
            try:
                prompt = self._instance.thread.most_tokens
                self._lane.conversations.allowance(prompt, "work", _USEFUL_REPLY)
            except BudgetSpent as spent:
                await self._shorten_for_budget(spent.limit, spent.detail)

    def _reply_room(self, prompt: int) -> int:
        try:
            return self._lane.conversations.allowance(prompt, "work")
        except BudgetSpent:
            return 0
