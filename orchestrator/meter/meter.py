"""Makes the requests that the budget admits, and journals what each one cost."""

import asyncio
import time

import msgspec

from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.journal.threads import BYTES_PER_TOKEN, Thread
from orchestrator.journal.writing import Journal
from orchestrator.meter.admission import Left, Prices, admit
from orchestrator.meter.sizes import SHORTEST_REPLY, sizes
from orchestrator.models.base import (
    Model,
    ModelError,
    NoCredit,
    Overflow,
    Progress,
    Request,
    Unavailable,
)
from orchestrator.patience import Patience
from orchestrator.records import Reply, Usage

# Thinking can be billed without being sent, so a broken reply is charged for the time it had.
_FASTEST_TOKENS_PER_SECOND = 200


class Meter:
    def __init__(self, journal: Journal, model: Model, prices: Prices | None) -> None:
        self._journal, self._model, self._prices = journal, model, prices

    def allowance(self, prompt: int, purpose: e.Purpose) -> int:
        """The max_tokens that a prompt of at most this size would get. Raises BudgetSpent."""
        state = self._journal.state
        budget, flying, size = state.budget, state.in_flight.values(), sizes(state)
        tokens = state.spent.tokens + sum(r.input + r.max_tokens for r in flying)
        cost = (state.spent.cost or 0) + sum(r.cost or 0 for r in flying)
        left = Left(
            None if budget.tokens is None else budget.tokens - tokens,
            None if budget.cost is None else budget.cost - cost,
        )
        note_to_come = purpose != "note" and "note" in state.task.carry
        return admit(left, self._prices, prompt, size.reply, size.note if note_to_come else 0)

    async def request(self, thread: Thread, purpose: e.Purpose) -> Reply:
        """Get the thread's next reply, riding out outages.

        Raises BudgetSpent, Overflow, Rejected or Paused. It may be cancelled at any time.
        """
        patience, clock = Patience(self._journal, thread.lane), self._journal.clock(thread.lane)
        while True:
            before = clock.read()
            try:
                return await self._try_once(thread, purpose)
            except NoCredit as error:
                raise Paused("no_credit", str(error)) from None
            except Unavailable as error:
                clock.rewind(before)
                await patience.wait(error.trouble, str(error), error.retry_after)

    def settle_lost_requests(self) -> None:
        """Charge what was in flight at a crash. Nobody saw its bill, so it is charged in full."""
        for lost in list(self._journal.state.in_flight.values()):
            usage = Usage(input=lost.input, output=lost.max_tokens)
            failed = e.RequestFailed(lost.purpose, usage, lost.cost, True, "lost in a crash")
            failed.lane, failed.thread = lost.lane, lost.thread
            self._journal.append(failed)

    async def _try_once(self, thread: Thread, purpose: e.Purpose) -> Reply:
        max_tokens = self.allowance(thread.most_tokens, purpose)
        if window := sizes(self._journal.state).window:
            # Some servers count max_tokens toward the window.
            max_tokens = min(max_tokens, max(window - thread.likely_tokens, SHORTEST_REPLY))
        ceiling = self._prices.dearest(thread.most_tokens, max_tokens) if self._prices else None
        self._record(thread, e.Requested(purpose, thread.most_tokens, max_tokens, ceiling))

        request = Request(thread.system, thread.tools, thread.messages, max_tokens)
        progress, began = Progress(), time.monotonic()
        try:
            completion = await self._model.complete(request, progress)
        except (ModelError, asyncio.CancelledError) as error:
            usage = _broken_off(thread, request, progress, time.monotonic() - began)
            why = str(error) if isinstance(error, ModelError) else "cut off"
            self._record(thread, e.RequestFailed(purpose, usage, self._cost(usage), True, why))
            raise

        reply = completion.reply
        usage = completion.usage or Usage(
            input=thread.likely_tokens,
            output=min(len(msgspec.json.encode(reply)) // BYTES_PER_TOKEN, max_tokens),
        )
        estimated = completion.usage is None
        replied = e.Replied(purpose, usage, self._cost(usage), estimated, reply)
        self._record(thread, replied)
        if reply.stop == "window":
            raise Overflow("The reply ran into the end of the model's window.")
        assert thread.last_reply
        return thread.last_reply

    def _cost(self, usage: Usage) -> float | None:
        return self._prices.cost(usage) if self._prices else None

    def _record(self, thread: Thread, event: e.Event) -> None:
        event.lane, event.thread = thread.lane, thread.number
        self._journal.append(event)


def _broken_off(thread: Thread, request: Request, progress: Progress, seconds: float) -> Usage:
    """What a request with no reply may have been billed."""
    if progress.refused:
        return Usage()
    usage = progress.usage or Usage(input=thread.likely_tokens)
    output = max(usage.output, progress.received, int(seconds * _FASTEST_TOKENS_PER_SECOND))
    return msgspec.structs.replace(usage, output=min(output, request.max_tokens))
