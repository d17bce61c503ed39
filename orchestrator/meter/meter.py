"""Makes the requests that the budget admits, and journals what each one cost."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.journal.retry import OutageRetry
from orchestrator.journal.state.lane import Spent
from orchestrator.journal.state.thread import BYTES_PER_TOKEN, Thread
from orchestrator.journal.writer import Journal
from orchestrator.messages import Prompt, Reply, Usage
from orchestrator.meter.admission import BudgetSpent, Prices, Remaining, admit, less_lessons
from orchestrator.meter.refusals import RefusalTracker
from orchestrator.meter.sizes import SHORTEST_REPLY, Sizes, sizes
from orchestrator.models.base import (
    Model,
    ModelError,
    ModelRequest,
    NoCredit,
    Overflow,
    Progress,
    Refusal,
    Rejected,
    ReplySink,
    Unavailable,
)
from orchestrator.support.templates import message

# Thinking can be billed without being sent, so a broken reply is charged for the time it had.
_FASTEST_TOKENS_PER_SECOND = 200
_MOST_LOST = 0.1  # of the budget, on broken replies in a row
_TRIAL = "a trial of the settings"


class Meter:
    """The one way to a model: admits a request, sends it, retries it and charges it."""

    def __init__(
        self, journal: Journal, model: Model, prices: Prices | None, size: Sizes | None = None
    ) -> None:
        """`size` is for a model other than the task's own. All meters draw on the one budget."""
        self._journal = journal
        self._model = model
        self._prices = prices
        self._size = size
        self._refusals = RefusalTracker()
        self._lost = Spent()  # since the last reply

    def allowance(
        self, prompt: int, purpose: e.Purpose, lane: int, least: int = SHORTEST_REPLY
    ) -> int:
        """The max_tokens that a prompt of at most this size would get.

        Raises BudgetSpent if the budget could not pay for a reply of `least` tokens.
        """
        state = self._journal.state
        size = self._size or sizes(state)
        in_flight = list(state.in_flight.values())
        note = size.note if purpose not in ("note", "lessons") and "note" in state.task.carry else 0
        if purpose == "summary" and not state.task.reset.enabled:
            note = 0  # the summary lets the work go on, which matters more than a closing note
        if purpose in e.STEPS and state.budget.steps:
            coming = sum(request.purpose in e.STEPS for request in in_flight)
            if state.spent.steps + coming >= state.budget.steps:
                raise BudgetSpent("budget_steps")
        left = _left(dict(state.budget), state.spent, in_flight)
        if state.proposes_lessons and purpose != "lessons":
            left = less_lessons(left, state.budget, self._prices)
        # With resets off no agent reads the note, so it is not worth a whole context's price.
        digest = not state.task.reset.enabled
        allowed = admit(left, self._prices, prompt, size.reply, note, digest, least)
        if purpose in ("judge", "lessons") or not (limits := state.lanes[lane].limits):
            return allowed
        left = _left(limits, state.lanes[lane].spent, [r for r in in_flight if r.lane == lane])
        try:
            return admit(left, self._prices, prompt, allowed, note * state.task.reset.enabled)
        except BudgetSpent:
            raise BudgetSpent("share") from None

    async def request(
        self,
        thread: Thread,
        purpose: e.Purpose,
        sink: ReplySink | None = None,
        patience: OutageRetry | None = None,
    ) -> Reply:
        """Get the thread's next reply, waiting out outages.

        Raises BudgetSpent, Overflow, Rejected or Paused. It may be cancelled at any time.
        A reply that breaks off after `sink` has had part of it is waited out and then raised.
        """
        patience = patience or OutageRetry(self._journal, thread.lane)
        clock = self._journal.clock(thread.lane)
        while True:
            before = clock.read()
            try:
                return await self._try_once(thread, purpose, sink)
            except NoCredit as error:
                raise Paused("no_credit", str(error)) from None
            except Rejected as error:
                if self._drop_new_images(thread, error):
                    continue
                if error.is_about_content and not self._refusals.settings_work:
                    await self._try_the_settings(thread)
                raise self._refusals.classify(error, thread) from None
            except Unavailable as error:
                # Local servers answer 500 when their model cannot see.
                if "image" in str(error).lower() and self._drop_new_images(thread, error):
                    continue
                if not self._journal.state.created.equal_terms:  # there, jobs have had that time
                    clock.rewind(before)
                self._check_losses(error)
                await patience.wait(error.trouble, str(error), error.retry_after)
                if sink:
                    sink.discard()
                    if sink.began:
                        raise

    def _drop_new_images(self, thread: Thread, error: ModelError) -> bool:
        """Whether there were any. Few servers say beforehand whether their model can see."""
        if not thread.has_new_images:
            return False
        self._record(thread, e.ImagesRefused(message("tools/view", "refused")))
        warning = f"The provider refused an image, so the agent goes on without it. {error}"
        self._journal.append(e.Warned(warning, lane=thread.lane))
        return True

    async def _try_the_settings(self, refused: Thread) -> None:
        """Send the same with no conversation, unless it had none. Raises as `request` does."""
        if refused.why == _TRIAL or (refused.purpose == "work" and refused.is_fresh):
            return
        words = (Prompt(message("model", "settings_trial")),)
        opened = e.ThreadOpened("judge", refused.model, refused.system, refused.tools, words)
        opened.why = _TRIAL
        await self.request(self._journal.open_thread(opened, refused.lane), "judge")

    def _check_losses(self, error: Unavailable) -> None:
        """Broken replies may be billed, and an outage must not drain the budget with them."""
        budget = self._journal.state.budget
        lost = self._lost
        shares = [
            lost.tokens / (budget.tokens or math.inf),
            (lost.cost or 0) / (budget.cost or math.inf),
        ]
        if max(shares) > _MOST_LOST:
            why = f"Broken replies may have cost over {_MOST_LOST:.0%} of the budget."
            raise Paused(error.trouble, f"{error} {why}")

    def settle_lost_requests(self) -> None:
        """Charge what was in flight at a crash. Nobody saw its bill, so it is charged in full."""
        for lost in list(self._journal.state.in_flight.values()):
            usage = Usage(input=lost.input, output=lost.max_tokens)
            failed = e.RequestFailed(lost.purpose, usage, lost.cost, True, "lost in a crash")
            failed.lane = lost.lane
            failed.thread = lost.thread
            self._journal.append(failed)

    def charge_unseen(
        self, thread: Thread, purpose: e.Purpose, reply: Reply | None, usage: Usage | None
    ) -> None:
        """Charge a request that an agent made by itself. With no reply, it was cut off."""
        spent = usage or Usage(input=thread.likely_tokens)
        cost = self._cost(spent)
        self._record(thread, e.Requested(purpose, spent.context, spent.output, cost))
        if reply:
            self._record(thread, e.Replied(purpose, spent, cost, usage is None, reply))
        else:
            self._record(thread, e.RequestFailed(purpose, spent, cost, True, "cut off"))

    def record_refusal(self, thread: Thread, refusal: Refusal | None) -> None:
        if refusal:
            explained = e.RefusalExplained(refusal.category, refusal.explanation)
            explained.lane = thread.lane
            self._journal.append(explained)

    async def _admitted(self, thread: Thread, purpose: e.Purpose) -> int:
        while True:
            try:
                return self.allowance(thread.most_tokens, purpose, thread.lane)
            except BudgetSpent:
                if not self._journal.state.in_flight:
                    raise
                await asyncio.sleep(0.05)  # they hold their ceilings, and will cost less

    async def _try_once(self, thread: Thread, purpose: e.Purpose, sink: ReplySink | None) -> Reply:
        max_tokens = await self._admitted(thread, purpose)
        window = (self._size or sizes(self._journal.state)).window
        if window and not (sink and not thread.replies):  # a guess would cut its compaction short
            # Some servers count max_tokens toward the window.
            max_tokens = min(max_tokens, max(window - thread.likely_tokens, SHORTEST_REPLY))
        ceiling = self._prices.max_cost(thread.most_tokens, max_tokens) if self._prices else None
        self._record(thread, e.Requested(purpose, thread.most_tokens, max_tokens, ceiling))

        request = ModelRequest(
            thread.system,
            thread.tools,
            thread.messages,
            max_tokens,
            purpose in e.STEPS,
            images=self._journal.folder.images,
        )
        if thread.native:
            request = replace(
                request,
                raw=thread.native,
                unsent=thread.unsent,
                is_rewritten=thread.is_rewritten,
                sink=sink,
            )
        progress = Progress()
        began = time.monotonic()
        try:
            completion = await self._model.complete(request, progress)
        except (ModelError, asyncio.CancelledError) as error:
            usage = _broken_off(thread, request, progress, time.monotonic() - began)
            why = str(error) if isinstance(error, ModelError) else "cut off"
            failed = e.RequestFailed(purpose, usage, self._cost(usage), True, why)
            self._record(thread, failed)
            self._lost.add(usage.tokens, failed.cost)
            raise

        self._lost = Spent()
        self._refusals.answered(thread)
        reply = completion.reply
        usage = completion.usage or Usage(
            input=thread.likely_tokens,
            output=min(len(msgspec.json.encode(reply)) // BYTES_PER_TOKEN, max_tokens),
        )
        estimated = completion.usage is None
        cost = self._cost(usage) if completion.cost is None else completion.cost
        self._record(thread, e.Replied(purpose, usage, cost, estimated, reply))
        self.record_refusal(thread, completion.refusal)
        if reply.stop == "window":
            raise Overflow("The reply ran into the end of the model's window.")
        assert thread.last_reply
        return thread.last_reply

    def _cost(self, usage: Usage) -> float | None:
        return self._prices.cost(usage) if self._prices else None

    def _record(self, thread: Thread, event: e.Event) -> None:
        event.lane = thread.lane
        event.thread = thread.number
        self._journal.append(event)


def _left(
    limits: Mapping[str, float | None], spent: Spent, in_flight: list[e.Requested]
) -> Remaining:
    tokens = limits.get("tokens")
    cost = limits.get("cost")
    known = math.inf if spent.cost is None else spent.cost  # what is unknown may be all of it
    return Remaining(
        tokens and int(tokens) - spent.tokens - sum(r.input + r.max_tokens for r in in_flight),
        cost and cost - known - sum(r.cost or 0 for r in in_flight),
    )


def _broken_off(thread: Thread, request: ModelRequest, progress: Progress, seconds: float) -> Usage:
    """What a request with no reply may have been billed."""
    if progress.refused:
        return Usage()
    usage = progress.usage or Usage(input=thread.likely_tokens)
    output = max(usage.output, progress.received, int(seconds * _FASTEST_TOKENS_PER_SECOND))
    return msgspec.structs.replace(usage, output=min(output, request.max_tokens))
