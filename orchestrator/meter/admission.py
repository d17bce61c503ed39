"""Decides, without side effects, how long a reply the budget can pay for."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal, Protocol

from orchestrator.meter.sizes import NOTE_REQUEST, SHORTEST_REPLY
from orchestrator.records import Usage

_USUAL_RESULTS = 1000  # tokens; after a larger result, a digest may have to give the note
_SHORT_DIGEST = 20_000  # tokens, at most

Limit = Literal["budget_tokens", "budget_cost", "budget_steps", "share"]


class Prices(Protocol):
    def cost(self, usage: Usage) -> float: ...

    def dearest(self, input_tokens: int, output_tokens: int) -> float: ...


class BudgetSpent(Exception):
    def __init__(self, limit: Limit) -> None:
        super().__init__(limit)
        self.limit = limit


@dataclass(frozen=True)
class Left:
    """The budget less what is spent and in flight. None is no limit."""

    tokens: float | None
    cost: float | None


def admit(
    left: Left, prices: Prices | None, prompt: int, wanted: int, note: int = 0, digest: bool = False
) -> int:
    """The largest max_tokens, up to `wanted`, that fits even if nothing is read from the cache.

    `note` is the length of a note that must still be affordable afterwards: from the whole
    conversation or, if `digest`, at least from a digest of it. Raises BudgetSpent.
    """

    def broken(reply: int) -> Limit | None:
        requests = [(prompt, reply)]
        if note:
            asking = prompt + reply + _USUAL_RESULTS + NOTE_REQUEST
            requests.append((min(asking, _SHORT_DIGEST) if digest else asking, note))
        if left.tokens is not None and sum(map(sum, requests)) > left.tokens:
            return "budget_tokens"
        cost = sum(prices.dearest(*request) for request in requests) if prices else 0
        return "budget_cost" if left.cost is not None and cost > left.cost else None

    if not broken(wanted):
        return wanted
    if limit := broken(min(wanted, SHORTEST_REPLY)):
        raise BudgetSpent(limit)
    return bisect_left(range(wanted), True, key=lambda reply: bool(broken(reply))) - 1
