"""What a run is doing just now, from its latest events. A skimmed journal is enough."""

from collections.abc import Callable
from datetime import UTC, datetime

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_call, describe_event
from orchestrator.journal.state.run import RunState
from orchestrator.messages import Call
from orchestrator.support.units import rough_count, rough_duration, rough_money

_LONG_ACTION = 5  # seconds, after which they are counted
_ASIDES = {
    "delegate": "a sub-agent is replying",
    "summary": "a summary is being written",
    "judge": "a judge is replying",
    "lessons": "the model is proposing lessons",
    "note": "the note is being written",
    "review": "the reviewer is replying",
}
# After these, and until the next event, the agent is at work and its clock runs.
_AT_WORK = (e.Requested, e.CallStarted, e.Tick)
_AMOUNTS: dict[str, Callable[[float], str]] = {"time": rough_duration, "cost": rough_money}


class Activity:
    """The action that is under way. News, such as a trigger, leaves it as it was."""

    def __init__(self) -> None:
        self.action = "starting"
        self._began = datetime.now(UTC)
        self._calls: dict[int | None, list[Call]] = {}  # of each thread's latest reply

    def apply(self, event: e.Event, state: RunState) -> None:
        if isinstance(event, e.Replied):
            self._calls[event.thread] = list(event.reply.calls)
        if action := self._action_from(event, state):
            lane = f"lane {event.lane}: " if state.round and event.lane != state.leader else ""
            self.action = lane + action
            self._began = event.time

    @property
    def timer(self) -> str:
        """What goes before the action, once that has taken a while."""
        lasted = _since(self._began)
        return f"({rough_duration(lasted)}) " if lasted >= _LONG_ACTION else ""

    def _action_from(self, event: e.Event, state: RunState) -> str | None:
        match event:
            case e.SupervisorStarted():
                return "starting"
            case e.Requested(purpose=purpose):
                return _ASIDES.get(purpose, "the model is replying")
            case e.CallStarted():
                calls = self._calls.get(event.thread, ())
                return next((describe_call(x) for x in calls if x.id == event.call), None)
            case e.Busy() | e.Waiting() | e.InstanceStarted() | e.Replied() | e.Scored():
                return describe_event(event, state)
        return None


def unrecorded_seconds(state: RunState) -> float:
    """The working time of a running run since its last event."""
    return _since(state.latest.time) if isinstance(state.latest, _AT_WORK) else 0


def rough_amount(unit: str, amount: float) -> str:
    return _AMOUNTS.get(unit, rough_count)(amount)


def _since(time: datetime) -> float:
    return max((datetime.now(UTC) - time).total_seconds(), 0)
