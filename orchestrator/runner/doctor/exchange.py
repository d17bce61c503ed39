"""Reads a trial's journal for whether the models answered and the tools worked."""

from collections.abc import Iterator

from orchestrator.journal import events as e
from orchestrator.journal.describe import REASONS
from orchestrator.journal.state.thread import without_footer
from orchestrator.runner.doctor.result import DoctorResult
from orchestrator.runner.doctor.trial import COMMAND, OUTPUT, Trial
from orchestrator.startup import preflight
from orchestrator.support.text import one_line, plural
from orchestrator.support.units import limits_in_words, rough_count


class ToolExchange:
    """The agent's part of a trial, apart from the judge's request that may follow it."""

    def __init__(self, trial: Trial) -> None:
        self._state = trial.state
        events = trial.events
        judged = (n for n, event in enumerate(events) if _opens_judge(event))
        split = next(judged, len(events))
        self._events = events[:split]
        self._judging = events[split:]
        self.replies = [x for x in self._events if isinstance(x, e.Replied) and x.purpose == "work"]
        self._output = self._find_output()
        later = (x for x in self.replies if self._output and x.seq > self._output.seq)
        self.second = next(later, None)  # the reply to the tool's result

    def results(self) -> Iterator[DoctorResult]:
        state = self._state
        # Only the judge's model is connected between the check of the agent's and an instance.
        was_rejected = state.ended and state.ended.reason == "rejected"
        if was_rejected and state.model and not state.instances:
            yield DoctorResult("note", "model", "not tried, because the judge's model failed first")
            yield DoctorResult("FAIL", "judge", self._trouble(self._events))
            return
        if self.replies:
            yield self._model()
            yield self._tools()
        else:
            asked = was_rejected or any(isinstance(x, e.Requested) for x in self._events)
            yield DoctorResult("FAIL", "model" if asked else "start", self._trouble(self._events))
        if state.ended and state.ended.reason in ("outage", "rate_limit"):
            text = "the trial gave up early. A real run waits as long as its `patience` allows."
            yield DoctorResult("note", "retries", text)
        if self._judging:
            yield self._judge()
        yield from self._warnings()

    def _find_output(self) -> e.Event | None:
        """The event that gave the model a command's output."""
        calls = {call.id: call for replied in self.replies for call in replied.reply.calls}
        for event in self._events:
            if not self.replies or event.seq < self.replies[0].seq:
                continue
            # An agent of the user's own may run commands without tool calls.
            if OUTPUT.search(_text_for_model(event)):
                return event
            if isinstance(event, e.CallAnswered) and not event.result.failed:
                call = calls.get(event.result.call)
                if call and COMMAND not in str(call.arguments):  # a call of the model's own choice
                    return event
        return None

    def _model(self) -> DoctorResult:
        task = self._state.task
        checked = self._state.model
        assert checked
        window = checked.context_window
        known = f"its window is {rough_count(window)} tokens" if window else "its window is unknown"
        priced = "known" if checked.priced else "unknown"
        text = f"{task.model.name} answered; {known}, and its price is {priced}"
        return DoctorResult("ok", "model", text)

    def _tools(self) -> DoctorResult:
        if not self._output:
            return DoctorResult("FAIL", "tools", self._why_no_output())
        if not self.second:
            text = "a command ran, but the request with its result got no reply. "
            return DoctorResult("FAIL", "tools", text + self._trouble(self._events))
        reply = self.second.reply
        if fault := self._fault(self.second):
            return DoctorResult("FAIL", "tools", f"a command ran, but then {fault}")
        printed = OUTPUT.search(_text_for_model(self._output))
        if printed and not reply.calls and printed[0] not in reply.text:
            text = (
                f"a command printed {printed[0]}, but asked to repeat that, the model said "
                f'"{one_line(reply.text)}". Check that the server passes tool results to it.'
            )
            return DoctorResult("warn", "tools", text)
        agent = self._state.task.agent
        who = agent.label if agent.is_external else "the built-in agent"
        text = f"the model called a tool, {who} ran it, and the model replied to the result"
        return DoctorResult("ok", "tools", text)

    def _why_no_output(self) -> str:
        last = self.replies[-1]
        if fault := self._fault(last):
            return fault
        if answers := [x.result.text for x in self._events if isinstance(x, e.CallAnswered)]:
            said = one_line(without_footer(answers[-1]), 300)
            return f"the model called a tool, but the call failed: {said}"
        if last.reply.calls:
            return f"the model called a tool, but got no result. {self._trouble(self._events)}"
        return (
            "the model was asked to run a command, and called no tool. It said: "
            f'"{one_line(last.reply.text, 200)}" Check that the model and its server support tool '
            "calls: vLLM needs --enable-auto-tool-choice, and llama.cpp needs --jinja."
        )

    def _fault(self, replied: e.Replied) -> str | None:
        if replied.reply.stop == "length":
            return (
                f"the reply was cut off after {replied.usage.output:,} tokens. "
                "Raise model.max_tokens or lower model.effort."
            )
        if replied.reply.stop == "refusal":
            return "the provider stopped the reply as a refusal. Try another model."
        return None

    def _judge(self) -> DoctorResult:
        name = self._state.task.judge_model.name
        replied = next((x for x in self._judging if isinstance(x, e.Replied)), None)
        if replied is None:
            return DoctorResult("FAIL", "judge", f"{name}: {self._trouble(self._judging)}")
        if replied.reply.stop != "end" or not replied.reply.text.strip():
            text = f"{name} gave no whole answer. Check its max_tokens and effort."
            return DoctorResult("warn", "judge", text)
        return DoctorResult("ok", "judge", f"{name} answered")

    def _trouble(self, events: list[e.Event]) -> str:
        """Why the trial went no further than these events."""
        state = self._state
        assert state.ended
        reason = state.ended.reason
        for event in reversed(events):
            match event:
                case e.Replied():
                    break
                case e.RequestFailed() if event.error != "cut off":
                    return _without_resume(event.error)
                case e.Waiting():
                    return event.why
                case e.AgentCrashed():
                    return f"{state.task.agent.label} {event.how}"
                case e.RunEnded(state="failed") | e.RunEnded(reason="no_credit"):
                    return _without_resume(event.message)
        if reason == "budget_time":
            return (
                f"Nothing came within {limits_in_words(time=state.budget.time)}. If the server is "
                "only slow, allow it longer, as with --set model.stall_timeout=20m."
            )
        if reason in ("budget_cost", "budget_tokens"):
            cap = limits_in_words(cost=state.budget.cost, tokens=state.budget.tokens)
            return f"The next request could have passed the trial's cap of {cap}. Check `budget`."
        ended_by = state.instances[-1].ended_by if state.instances else None
        return state.ended.message or f"The trial ended, because {REASONS[ended_by or reason]}."

    def _warnings(self) -> Iterator[DoctorResult]:
        """What went wrong on the way, where the exchange worked nonetheless."""
        if not self.second:
            return
        if failed := [
            x for x in self._events if isinstance(x, e.RequestFailed) and x.error != "cut off"
        ]:
            text = f"{plural(len(failed), 'request')} failed on the way. {failed[-1].error}"
            yield DoctorResult("warn", "requests", text)
        # These are about the trial's stand-in keys, or were already shown for the task.
        skipped = preflight.warnings(self._state.task)
        for event in self._events:
            if isinstance(event, e.Warned) and event.text not in skipped:
                yield DoctorResult("warn", "run", event.text)


def _opens_judge(event: e.Event) -> bool:
    return isinstance(event, e.ThreadOpened) and event.why == "outcome"


def _text_for_model(event: e.Event) -> str:
    if isinstance(event, e.CallAnswered):
        return event.result.text
    return event.text if isinstance(event, e.Prompted) else ""


def _without_resume(text: str) -> str:
    """A trial cannot be resumed."""
    return text.replace(", then resume the run", "")
