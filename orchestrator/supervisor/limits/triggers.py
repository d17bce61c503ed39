"""When a thread, an instance, a lane or a run is over. Functions of the state, with no effects."""

import math

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState, LaneState
from orchestrator.journal.state.run import RunState
from orchestrator.journal.state.thread import Thread
from orchestrator.meter.sizes import sizes
from orchestrator.models import server_clears
from orchestrator.supervisor.limits import deadline
from orchestrator.supervisor.limits.loops import BAD_REPLIES_FOR_A_RESET, IDLE_SPELLS, find_loop
from orchestrator.supervisor.limits.usage import (
    budget_usage,
    first_full,
    lane_usage,
    progress,
    reset_usage,
)


def _ending(state: RunState, unrecorded: float) -> e.Ending | None:
    score = state.task.score
    best = state.best.value if state.best else None
    if score and best is not None and score.on_target(best):
        return "target"
    if state.done:
        return "done"
    if state.task.wants_answers and state.rounds and not state.round:
        return "picked"
    if deadline.has_reached(state, deadline.CLOSING):
        return "until"
    if ending := state.ending or first_full(budget_usage(state, unrecorded)):
        return ending
    if not state.round and (loop := find_loop(state.lanes[state.leader].streaks)):
        return loop
    return "stalled" if state.fruitless_rounds >= IDLE_SPELLS else None


def run_over(state: RunState) -> e.Ending | None:
    """Why no further instance may start, if none may."""
    most = state.budget.instances if state.task.reset.enabled else None
    out_of_instances = most and sum(instance.wiped for instance in state.instances) >= most
    return _ending(state, 0) or ("budget_instances" if out_of_instances else None)


def _fork_due(state: RunState) -> bool:
    fork = state.task.fork
    held = len(state.rounds)
    if fork is None or state.round:
        return False
    return fork.at == "always" or (held < len(fork.at) and progress(state) >= fork.at[held])


def _lane_ending(state: RunState, lane: LaneState, unrecorded: float) -> e.Trigger | None:
    if not lane.limits:
        return "fork" if _fork_due(state) else None
    if loop := find_loop(lane.streaks):
        return "bad_replies" if loop in lane.streaks.bad_replies else "idle"
    return first_full(lane_usage(state, lane.number, unrecorded))


def lane_over(state: RunState, lane: LaneState) -> e.EndedBy | None:
    """Why the lane's next instance may not start, if it may not."""
    own = [instance for instance in state.instances if instance.lane == lane.number]
    if ending := run_over(state) or _lane_ending(state, lane, 0):
        return ending
    if lane.limits and own and own[-1].ended_by in ("share", "answered"):
        return own[-1].ended_by
    if not (state.round and state.task.reset.enabled):
        return None
    used_up = len(own) >= lane.limits.get("instances", math.inf)
    used_up |= len(state.instances) >= (state.budget.instances or math.inf)  # by parallel lanes
    return "share" if used_up else None


def due(state: RunState, instance: InstanceState, unrecorded: float) -> e.EndedBy | None:
    """Why this instance must end, if it must."""
    return (
        _ending(state, unrecorded)
        or _lane_ending(state, state.lanes[instance.lane], unrecorded)
        or first_full(reset_usage(state, instance, unrecorded))
        or _bad_replies(state, instance)
    )


def _bad_replies(state: RunState, instance: InstanceState) -> e.Trigger | None:
    own = min(len(state.lanes[instance.lane].streaks.bad_replies), instance.spent.steps)
    return "bad_replies" if own >= BAD_REPLIES_FOR_A_RESET and state.task.reset.enabled else None


def compaction_due(state: RunState, thread: Thread) -> str | None:
    """Why the thread must be shortened before its next request, if it must."""
    compact = state.task.compact
    tokens = thread.likely_tokens
    full = None if state.task.reset.enabled else sizes(state).full_context
    if not thread.replies:
        return None
    if full and tokens >= full:
        return "window"
    if compact.steps and thread.replies >= compact.steps:
        return "steps"
    if compact.context and not server_clears(state.task):
        # What a compaction keeps can itself pass the limit, and must not cause one at every step.
        return (
            "context"
            if tokens >= max(compact.context, thread.began_at + compact.context // 4)
            else None
        )
    return None
