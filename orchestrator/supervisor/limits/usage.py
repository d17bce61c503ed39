"""How much of each limit is used. `unrecorded` is the working time since the lane's last event."""

import math
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar, get_args

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState, Spent
from orchestrator.journal.state.run import RunState
from orchestrator.meter.sizes import sizes

N = TypeVar("N", bound=e.EndedBy, covariant=True)
Unit = Literal["time", "tokens", "cost", "steps", "context", "attempts"]

# Generous guesses at the tokens of context that a second, a step, a token or a dollar can add.
_CONTEXT_GROWTH = {"time": 100, "steps": 8000, "tokens": 0.5, "cost": 150_000}
# The shares at which the agent is warned.
_NEAR_RESET = 0.85
_NEAR_BUDGET = 0.96


@dataclass(frozen=True)
class LimitUsage(Generic[N]):
    """One limit, and how much of it is used."""

    name: N  # what the instance ends by, once this is used up
    unit: Unit
    used: float
    limit: float

    @property
    def share(self) -> float:
        return self.used / self.limit


def _limited(*rows: tuple[N, Unit, float, float | None]) -> list[LimitUsage[N]]:
    return [LimitUsage(name, unit, used, limit) for name, unit, used, limit in rows if limit]


def _used(spent: Spent, unrecorded: float) -> dict[Unit, float]:
    time = spent.seconds + unrecorded
    cost = spent.cost or 0
    return {
        "time": time,
        "tokens": spent.tokens,
        "cost": cost,
        "steps": spent.steps,
        "attempts": spent.attempts,
    }


def budget_usage(state: RunState, unrecorded: float = 0) -> list[LimitUsage[e.Ending]]:
    budget = state.budget
    used = _used(state.spent, unrecorded)
    return _limited(
        ("budget_time", "time", used["time"], budget.time),
        ("budget_tokens", "tokens", used["tokens"], budget.tokens),
        ("budget_cost", "cost", used["cost"], budget.cost),
        ("budget_steps", "steps", used["steps"], budget.steps),
        ("budget_attempts", "attempts", used["attempts"], budget.attempts),
    )


def progress(state: RunState) -> float:
    """The share of the task's whole budget that is spent, by the limit that is nearest."""
    limits: dict[str, float] = dict(state.task.budget)
    return max(used / limits[unit] for unit, used in _used(state.spent, 0).items() if limits[unit])


def lane_usage(state: RunState, number: int, unrecorded: float = 0) -> list[LimitUsage[e.Trigger]]:
    """Of a lane's share in a round."""
    lane = state.lanes[number]
    used = _used(lane.spent, unrecorded)
    return [
        LimitUsage("share", unit, used[unit], lane.limits[unit])
        for unit in used
        if unit in lane.limits
    ]


def reset_usage(
    state: RunState, instance: InstanceState | None, unrecorded: float = 0
) -> list[LimitUsage[e.Trigger]]:
    """With no instance: those of one that is about to start."""
    reset = state.task.reset
    used = _used(instance.spent if instance else Spent(), unrecorded)
    if not reset.enabled:
        return []
    thread = instance.threads.get("work") if instance and used["steps"] else None
    return _limited(
        ("time", "time", used["time"], reset.every),
        ("context", "context", thread.context if thread else 0, reset.context),
        ("context", "context", thread.likely_tokens if thread else 0, sizes(state).full_context),
        ("tokens", "tokens", used["tokens"], reset.tokens),
        ("cost", "cost", used["cost"], reset.cost),
        ("steps", "steps", used["steps"], reset.steps),
        ("attempts", "attempts", used["attempts"], reset.attempts),
    )


def first_full(usages: list[LimitUsage[N]]) -> N | None:
    return next((usage.name for usage in usages if usage.share >= 1), None)


def left(state: RunState, lane: int, unrecorded: float = 0) -> dict[str, float]:
    """What the lane's instance has left, in each unit that is limited."""
    least: dict[str, float] = {}
    for usage in [
        *budget_usage(state, unrecorded),
        *lane_usage(state, lane, unrecorded),
        *reset_usage(state, state.lanes[lane].instance, unrecorded),
    ]:
        least[usage.unit] = min(usage.limit - usage.used, least.get(usage.unit, usage.limit))
    return least


def binding_limits(state: RunState, lane: int) -> dict[str, float]:
    """What the lane's instance has left, without a context that it could hardly fill."""
    limits = left(state, lane)
    most_context = min(limits.get(unit, math.inf) * rate for unit, rate in _CONTEXT_GROWTH.items())
    if limits.get("context", 0) > most_context:
        del limits["context"]
    return {unit: limits[unit] for unit in get_args(Unit) if unit in limits}


def nearest_left(state: RunState, instance: InstanceState, unrecorded: float) -> dict[str, float]:
    """The time that is left, and what is left of another limit if that is being used up faster."""
    used = _used(instance.spent, unrecorded)
    limits = left(state, instance.lane, unrecorded)
    shares = {
        unit: amount / (amount + limits[unit])
        for unit, amount in used.items()
        if limits.get(unit, 0) > 0
    }
    nearest = max(shares, key=shares.__getitem__, default=None)
    return {unit: limits[unit] for unit in shares if unit in ("time", nearest)}


def near_limit(state: RunState, instance: InstanceState, unrecorded: float) -> e.EndedBy | None:
    """The limit to warn of. A budget spans several instances, so its last stretch is shorter."""
    own = lane_usage(state, instance.lane, unrecorded) + reset_usage(state, instance, unrecorded)
    near: list[LimitUsage[e.EndedBy]] = [
        usage for usage in budget_usage(state, unrecorded) if usage.share >= _NEAR_BUDGET
    ]
    near = near or [usage for usage in own if usage.share >= _NEAR_RESET]
    return max(near, key=lambda usage: usage.share).name if near else None
