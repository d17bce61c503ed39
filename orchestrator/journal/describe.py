"""Each event in a line of plain words, for the terminal and the log."""

import re
from datetime import datetime

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState
from orchestrator.journal.state.run import RunState
from orchestrator.journal.state.thread import without_footer
from orchestrator.messages import Call, Result
from orchestrator.support.text import first_few, one_line
from orchestrator.support.units import format_score, limits_in_words, rough_duration

REASONS: dict[e.Reason | e.Trigger, str] = {
    "time": "its time was up",
    "context": "its context was full",
    "tokens": "it had used its tokens",
    "cost": "it had reached its limit on cost",
    "steps": "it had used its steps",
    "attempts": "it had used its attempts",
    "overflow": "the provider would no longer take its conversation",
    "idle": "it stopped working twice before its limit",
    "bad_replies": "several replies in a row were cut off, refused or unusable",
    "reset": "a person asked for a reset",
    "inherited": "it came from another run, and this strategy resets",
    "stuck": "a signal said that it was stuck",
    "fork": "the run forks",
    "share": "its lane had used its share",
    "answered": "it gave its answer",
    "picked": "an answer was picked",
    "night_budget": "the night's budget cannot pay for another step",
    "target": "the target score was reached",
    "done": "the task is done",
    "budget_time": "the time budget is spent",
    "budget_tokens": "the token budget cannot pay for another step",
    "budget_cost": "the cost budget cannot pay for another step",
    "budget_steps": "the step budget is spent",
    "budget_attempts": "the last attempt of the budget has been scored",
    "budget_instances": "the last instance has ended",
    "stop": "a person asked it to stop",
    "until": "the time in schedule.until had come",
    "stalled": "the agent kept stopping without changing anything",
    "no_progress": "the agent kept stopping after a step or two, with no progress",
    "cut_off": "the model's replies kept being cut off",
    "refused": "the model kept refusing",
    "invalid_replies": "the model's replies kept being empty or malformed",
    "agent_crashed": "the agent's program kept crashing",
    "no_credit": "the account has no credit",
    "rate_limit": "a rate limit did not lift",
    "outage": "the provider stayed down",
    "timeout": "the provider kept timing out",
    "sandbox_down": "the sandbox could not be brought back",
    "disk_full": "the disk is full",
    "signal": "of Ctrl-C, `pause` or a signal",
    "crash": "its supervisor was killed",
    "bad_input": "it could not start",
    "rejected": "the provider rejected the request",
    "error": "of an error",
}

HOST_OUTCOMES: dict[e.HostOutcome, str] = {
    "reached": "reached",
    "not_listed": "refused: not on the allow-list",
    "private": "refused: its address is private, and is not on the allow-list",
    "unknown": "allowed, but its name has no address",
    "unreachable": "allowed, but it did not accept a connection",
}

_SCORE_LABELS: dict[e.Scorer, str] = {
    "baseline": "baseline",
    "rescore": "scored again",
    "confirm": "confirmation of the best",
    "confirm_baseline": "confirmation of the baseline",
}


def state_word(state: str) -> str:
    """What people call a state. Only JSON and CSV say `interrupted`."""
    return "paused" if state == "interrupted" else state


def describe_state(state: e.State, reason: e.Reason | None) -> str:
    """What follows a run's name, such as "finished, because the task is done"."""
    verb = "is running" if state == "running" else state_word(state)
    return f"{verb}, because {REASONS[reason]}" if reason else verb


def describe_start(start: datetime) -> str:
    return f"the run starts at {start:%Y-%m-%d %H:%M %Z}".strip()


def why_ended(instance: InstanceState) -> str:
    assert instance.ended_by
    return REASONS["night_budget" if instance.ended_by_window_budget else instance.ended_by]


def describe_call(call: Call) -> str:
    given = call.arguments
    if call.name.lower() in ("bash", "exec_command"):
        command = str(given.get("command") or given.get("cmd", "")).strip()
        return "$ " + one_line(command.replace("\n", " \N{RETURN SYMBOL} "))
    about = next((given[key] for key in ("path", "file_path", "input") if key in given), "")
    return one_line(f"{call.name} {about}")


def describe_attempt(attempt: e.Scored) -> str:
    result = f"failed ({attempt.error})" if attempt.error else format_score(attempt.value)
    return f'{result}, "{attempt.description}"' if attempt.description else result


def describe_refusal(category: str | None, explanation: str | None) -> str:
    """What follows "the model refused"."""
    return (f" ({category})" if category else "") + (f": {explanation}" if explanation else "")


def describe_event(event: e.Event, state: RunState) -> str | None:
    """None for bookkeeping. The text is safe to print."""
    line = _of_the_work(event, state) or _of_the_run(event) or _of_a_person(event)
    line = line or _of_lessons(event)
    if state.created.rehearsal and (output := _output_of_failure(event, state)):
        # Finding these is what a rehearsal is for. The cause is usually at the end.
        line = f"{line or 'that failed'}: {_last_words(output)}"
    return line and one_line(line, 400)


def _last_words(output: str, limit: int = 200) -> str:
    """Without the long rows of one sign that test runners draw, which would fill the line."""
    words = re.sub(r"([=!_*#~-])\1{3,}", "", output[-10 * limit :]).strip()
    return words if len(words) <= limit else f"...{words[-limit:]}"


def _of_a_scoring(event: e.Scored, state: RunState) -> str:
    line = f"{_SCORE_LABELS.get(event.by, 'score')}: {describe_attempt(event)}"
    if state.best is event and event.by not in ("baseline", "final"):
        is_luck = state.best_has_baseline_files
        line += " (new best, but of the baseline's files)" if is_luck else " (new best)"
    if event.occasion == "strategy":
        line += " (at a reset or fork, so not counted in the comparison)"
    if event.source and event is next(filter(lambda a: a.source, state.attempts), None):
        if event.value is not None and len(event.values) > 1:
            line += f", the median of {len(event.values)}, of which the last was"
        else:
            line += ","
        line += f" read from `{event.source.text}`"
    return line


def _of_lessons(event: e.Event) -> str | None:
    if not isinstance(event, e.LessonsRead | e.LessonsProposed):
        return None
    ids = first_few([lesson["id"] for lesson in event.lessons]) or "none"
    if isinstance(event, e.LessonsRead):
        return f"lessons read: {ids}"
    return f"lessons proposed: {ids}" + "".join(f"; one dropped, as {d.why}" for d in event.dropped)


def _output_of_failure(event: e.Event, state: RunState) -> str:
    match event:
        case e.CallAnswered(result=Result(failed=True)):
            own = (a for a in reversed(state.attempts) if a.lane == event.lane)
            error = next((attempt.error for attempt in own), None)
            is_quoted_already = error and error in event.result.text  # with the failed scoring
            return "" if is_quoted_already else without_footer(event.result.text)
        case e.Scored(error=str()):
            return event.output.strip()
    return ""


def _of_the_work(event: e.Event, state: RunState) -> str | None:
    match event:
        case e.InstanceStarted():
            where = f" in lane {event.lane}" if state.rounds else ""
            return f"instance {event.instance} starts{where}"
        case e.Replied(purpose="work" | "review" | "delegate"):
            calls = "; ".join(map(describe_call, event.reply.calls))
            who = {"review": "reviewer: ", "delegate": "sub-agent: "}.get(event.purpose, "")
            return who + (calls or f"says: {one_line(event.reply.text) or event.reply.stop}")
        case e.Scored():
            return _of_a_scoring(event, state)
        case e.Rescored() if state.best:
            baseline = format_score(state.baseline.value if state.baseline else None)
            return f"the best is now {format_score(state.best.value)} (baseline {baseline})"
        case e.HostRequested() if event.outcome != "reached":
            return f"{event.by} asked for {event.host} ({HOST_OUTCOMES[event.outcome]})"
        case e.DoneChecked():
            who = "acceptance check" if event.by == "command" else event.by
            return f"the {who} says: {'done' if event.passed else 'not done'}"
        case e.Triggered(instance=int(number)):
            why = why_ended(state.instances[number - 1])
            return f"instance {number} ends, because {why}{event.detail and f'. {event.detail}'}"
        case e.NoteWritten():
            return f"note {event.instance} written by: {event.origin}"
        case e.ThreadOpened(purpose="work", why=str()):
            return f"a new thread takes over the work ({event.why})"
        case e.InstanceEnded():
            return f"instance {event.instance} is wiped"
    return None


def _of_the_run(event: e.Event) -> str | None:
    match event:
        case e.WindowOpened() if event.budget or event.until:
            until = f"until {event.until:%H:%M %Z}" if event.until else ""
            return f"tonight: {', '.join(filter(None, [limits_in_words(**event.budget), until]))}"
        case e.Busy():
            return event.what
        case e.Warned():
            return f"warning: {event.text}"
        case e.RefusalExplained():
            return f"the model refused{describe_refusal(event.category, event.explanation)}"
        case e.Waiting():
            return f"waiting {rough_duration(max(event.seconds, 1))}: {event.why}"
        case e.Signalled():
            label = " (model-labelled)" if event.judged else ""
            return f"signal {event.name}{label}: {event.evidence}"
        case e.Judged(label=str()):
            return f"instance {event.instance} ended as: {event.label} (model-labelled)"
        case e.Forked():
            return f"round {event.round}: lane {event.lane} forks into {len(event.branches)} lanes"
        case e.Picked():
            return f"lane {event.lane} leads, because {event.how}"
        case e.Noticed():
            return f"telling the agent: {event.text}"
    return None


def _of_a_person(event: e.Event) -> str | None:
    match event:
        case e.Steered():
            return f"{'new rule' if event.pinned else 'message'}: {event.text}"
        case e.ShellOpened():
            return f"a person entered the sandbox{event.command and f' to run: {event.command}'}"
        case e.Unpinned():
            return f"rule removed: {event.text}"
        case e.NoteEdited():
            return f"note {event.number} edited by a person"
        case e.TaskChanged():
            return "changed " + ", ".join(f"{k} to {new}" for k, (_, new) in event.changes.items())
    return None
