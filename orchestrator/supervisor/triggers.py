"""When an instance or a run is over. Functions of the state, with no effects."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from orchestrator.journal import events as e
from orchestrator.journal.state import Instance, RunState
from orchestrator.journal.threads import Thread
from orchestrator.meter.sizes import sizes
from orchestrator.supervisor import window

N = TypeVar("N", bound=e.EndedBy, covariant=True)

IDLE_SPELLS = 3


@dataclass(frozen=True)
class Gauge(Generic[N]):
    name: N
    used: float
    limit: float

    @property
    def share(self) -> float:
        return self.used / self.limit


def _gauges(*rows: tuple[N, float, float | None]) -> list[Gauge[N]]:
    return [Gauge(name, used, limit) for name, used, limit in rows if limit]


def budget_gauges(state: RunState, unrecorded: float = 0) -> list[Gauge[e.Ending]]:
    """`unrecorded` is the working time since the latest event."""
    budget, spent = state.budget, state.spent
    return _gauges(
        ("budget_time", spent.seconds + unrecorded, budget.time),
        ("budget_tokens", spent.tokens, budget.tokens),
        ("budget_cost", spent.cost or 0, budget.cost),
        ("budget_steps", spent.steps, budget.steps),
    )


def reset_gauges(
    state: RunState, instance: Instance, unrecorded: float = 0
) -> list[Gauge[e.Trigger]]:
    reset, spent = state.task.reset, instance.spent
    if not reset.enabled:
        return []
    thread = instance.threads.get("work")
    context, coming = (thread.context, thread.likely_tokens) if thread and spent.steps else (0, 0)
    return _gauges(
        ("time", spent.seconds + unrecorded, reset.every),
        ("context", context, reset.context),
        ("context", coming, sizes(state).full_context),
        ("tokens", spent.tokens, reset.tokens),
        ("cost", spent.cost or 0, reset.cost),
        ("steps", spent.steps, reset.steps),
        ("attempts", instance.asked_scorings, reset.attempts),
    )


def _first_full(gauges: list[Gauge[N]]) -> N | None:
    return next((gauge.name for gauge in gauges if gauge.share >= 1), None)


def is_done(state: RunState) -> bool:
    last = state.done_checks[-1] if state.done_checks else None
    needs_reviewer = state.task.is_reviewed
    return bool(last and last.passed and (last.by == "reviewer" or not needs_reviewer))


def _ending(state: RunState, unrecorded: float) -> e.Ending | None:
    score, best = state.task.score, state.best.value if state.best else None
    if score and best is not None and score.on_target(best):
        return "target"
    if is_done(state):
        return "done"
    if window.has_reached(state, window.CLOSING):
        return "until"
    if ending := state.ending or _first_full(budget_gauges(state, unrecorded)):
        return ending
    stalled = any(lane.idle_spells >= IDLE_SPELLS for lane in state.lanes.values())
    return "stalled" if stalled else None


def run_over(state: RunState) -> e.Ending | None:
    """Why no further instance may start, if none may."""
    most = state.budget.instances if state.task.reset.enabled else None
    out_of_instances = most and len(state.instances) >= most
    return _ending(state, 0) or ("budget_instances" if out_of_instances else None)


def compaction_due(state: RunState, thread: Thread) -> str | None:
    """Why the thread must be shortened before its next request, if it must."""
    full = None if state.task.reset.enabled else sizes(state).full_context
    return "window" if thread.replies and full and thread.likely_tokens >= full else None


def is_nightly(state: RunState, ending: e.Ending) -> bool:
    """Whether it was the window's budget that ran out, and not the task's."""
    key = ending.removeprefix("budget_")
    return key != ending and getattr(state.budget, key) != getattr(state.task.budget, key)


def due(state: RunState, instance: Instance, unrecorded: float) -> e.EndedBy | None:
    """Why this instance must end, if it must."""
    return _ending(state, unrecorded) or _first_full(reset_gauges(state, instance, unrecorded))


def seconds_left(state: RunState, instance: Instance, unrecorded: float) -> float | None:
    gauges = [*budget_gauges(state, unrecorded), *reset_gauges(state, instance, unrecorded)]
    return min((g.limit - g.used for g in gauges if g.name.endswith("time")), default=None)


def is_near(state: RunState, instance: Instance, unrecorded: float) -> bool:
    """Time to warn the agent. A budget spans several instances, so its last stretch is shorter."""
    return any(g.share >= 0.85 for g in reset_gauges(state, instance, unrecorded)) or any(
        g.share >= 0.96 for g in budget_gauges(state, unrecorded)
    )
