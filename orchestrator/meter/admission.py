"""Decides, without side effects, how long a reply the budget can pay for."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal, Protocol

from orchestrator.messages import Usage
from orchestrator.meter.sizes import LESSONS_REPLY, LESSONS_REQUEST, NOTE_REQUEST, SHORTEST_REPLY
from orchestrator.support.units import rough_count, rough_money
from orchestrator.task.sections.budget import Budget

_USUAL_RESULTS = 1000  # tokens; after a larger result, a digest may have to give the note
_SHORT_DIGEST = 20_000  # tokens, at most
_MOST_FOR_LESSONS = 0.2  # of a small budget

Limit = Literal["budget_tokens", "budget_cost", "budget_steps", "share"]


class Prices(Protocol):
    """What tokens cost, in US dollars."""

    def cost(self, usage: Usage) -> float: ...

    def max_cost(self, input_tokens: int, output_tokens: int) -> float: ...


class BudgetSpent(Exception):
    """The request does not fit what is left of `limit`."""

    def __init__(self, limit: Limit, detail: str = "") -> None:
        super().__init__(limit)
        self.limit = limit
        self.detail = detail


@dataclass(frozen=True)
class Remaining:
    """The budget less what is spent and in flight. None is no limit."""

    tokens: float | None
    cost: float | None


def less_lessons(left: Remaining, budget: Budget, prices: Prices | None) -> Remaining:
    """What is left once the request for lessons, at the run's end, has been set aside."""

    def less(rest: float | None, limit: float | None, needed: float) -> float | None:
        return None if rest is None else rest - min(needed, (limit or 0) * _MOST_FOR_LESSONS)

    cost = prices.max_cost(LESSONS_REQUEST, LESSONS_REPLY) if prices else 0
    tokens = LESSONS_REQUEST + LESSONS_REPLY
    return Remaining(less(left.tokens, budget.tokens, tokens), less(left.cost, budget.cost, cost))


def admit(
    left: Remaining,
    prices: Prices | None,
    prompt: int,
    wanted: int,
    note: int = 0,
    digest: bool = False,
    least: int = SHORTEST_REPLY,
) -> int:
    """The largest max_tokens, up to `wanted`, that fits even if nothing is read from the cache.

    `note` is the length of a note that must still be affordable afterwards: from the whole
    conversation or, if `digest`, at least from a digest of it. Raises BudgetSpent if not even
    `least` tokens fit.
    """

    def shortfall(reply: int) -> BudgetSpent | None:
        requests = [(prompt, reply)]
        if note:
            asking = prompt + reply + _USUAL_RESULTS + NOTE_REQUEST
            requests.append((min(asking, _SHORT_DIGEST) if digest else asking, note))
        tokens = sum(map(sum, requests))
        if left.tokens is not None and tokens > left.tokens:
            return short_of("budget_tokens", rough_count(tokens), rough_count(max(left.tokens, 0)))
        cost = sum(prices.max_cost(*request) for request in requests) if prices else 0
        if left.cost is not None and cost > left.cost:
            return short_of("budget_cost", rough_money(cost), rough_money(max(left.cost, 0)))
        return None

    def short_of(limit: Limit, needed: str, rest: str) -> BudgetSpent:
        what = f"A request of up to {rough_count(prompt)} tokens{' and a note' if note else ''}"
        return BudgetSpent(limit, f"{what} could take {needed}, and {rest} is left.")

    if not shortfall(wanted):
        return wanted
    if spent := shortfall(min(wanted, least)):
        raise spent
    return bisect_left(range(wanted), True, key=lambda reply: bool(shortfall(reply))) - 1
