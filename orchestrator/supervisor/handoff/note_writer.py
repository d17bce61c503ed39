"""Gets a note out of every instance: from its agent, else from a digest, else from code."""

from contextlib import suppress
from dataclasses import dataclass

from orchestrator.agents.base import Agent
from orchestrator.agents.conversation import AgentThread
from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_attempt
from orchestrator.journal.state.run import ENDINGS
from orchestrator.messages import Reply
from orchestrator.meter.admission import BudgetSpent
from orchestrator.models.base import Overflow, Rejected
from orchestrator.supervisor import judge
from orchestrator.supervisor.digest import digest, readable_bytes
from orchestrator.supervisor.handoff import note_format
from orchestrator.supervisor.handoff.note_facts import measured
from orchestrator.supervisor.handoff.note_format import Sections
from orchestrator.supervisor.lane import conversations
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.supervisor.limits import deadline as window
from orchestrator.support.aio import CutOff, run_until, when
from orchestrator.support.failpoints import crash_point
from orchestrator.support.files import write_whole
from orchestrator.support.text import size

_DIGEST_SYSTEM = "You write short, factual hand-over notes."
_NOTHING = "Nothing was recorded."
_INHERITED = "From earlier notes, unchecked:"
_CHECKED = "\n- A judge checked the claims above against the log (model-labelled)."


@dataclass(frozen=True)
class Draft:
    origin: e.NoteOrigin
    sections: Sections
    checked: bool = False


def _is_wanted(lane: Lane) -> bool:
    task = lane.run.task
    instance = lane.instance
    # With resets off a note only closes the run, and a fork is not its close.
    is_for_nobody = not task.reset.enabled and instance.ended_by not in ENDINGS
    return "note" in task.carry and instance.note is None and not is_for_nobody


async def draft(lane: Lane) -> Draft | None:
    """Replies are journalled, so after a crash this pays for none of them again."""
    if not _is_wanted(lane):
        return None
    if lane.instance.spent.steps or lane.instance.ended_by == "inherited":
        lane.record(e.Busy("asking for the note"))
        if sections := await _from_agent(lane):
            repaired = await _checked(lane, sections) if lane.run.task.note.check else None
            return Draft("agent", repaired or sections, checked=bool(repaired))
        if sections := await _from_digest(lane):
            return Draft("digest", sections)
    return Draft("code", _from_code(lane))


async def publish(lane: Lane, draft: Draft, attempt: e.Scored | None) -> None:
    run = lane.run
    sections = note_format.trim(draft.sections, run.task.note.max_tokens) | {
        "Measured": await measured(lane, attempt) + (_CHECKED if draft.checked else ""),
        note_format.PERSON: "\n".join(run.state.person_lines),
    }
    text = run.journal.redact(note_format.write(sections))
    crash_point("note")
    file = run.folder.note(lane.instance.number)
    file.parent.mkdir(exist_ok=True)
    # File first: one that differs from the journal is taken for a person's edit.
    write_whole(file, f"{text}\n".encode())
    lane.record(e.NoteWritten(draft.origin, text))


def _values(lane: Lane) -> dict[str, object]:
    task = lane.run.task
    inherited = lane.state.note
    return {
        "goal": task.goal,
        "words": note_format.words_for(task.note.max_tokens),
        "sections": task.note.sections,
        "inherited": inherited.text if inherited else "",
    }


async def _from_agent(lane: Lane) -> Sections | None:
    aside = lane.instance.threads.get("note")
    if lane.instance.ended_by == "overflow" or (aside and not aside.parent):
        return None  # a digest is needed, or already under way
    if (
        lane.run.task.agent.login
        and conversations.is_external(lane)
        and not lane.run.task.reset.enabled
    ):
        return None  # in direct mode, nothing can be asked aside
    agent: Agent | AgentThread
    templates = lane.run.templates
    if lane.run.task.reset.enabled:
        agent = conversations.worker(lane)
    else:  # the thread may go on, so it must not hear of this
        agent = lane.keeper("note")
        if aside is None:
            agent.branch_from(lane.instance.thread)
    thread = agent.thread
    headings = lane.run.task.note.sections
    if not thread.prompts["note"]:
        agent.tell("note", templates.render("note", **_values(lane)))
    while reply := await _reply(lane, agent):
        sections = note_format.parse(reply.text, headings)
        asked_twice = thread.prompts["note"] > 1
        if missing := [heading for heading in headings if heading not in sections]:
            problem = f"it has nothing under {' or '.join(missing)}"
        elif asked_twice or (
            reply.stop != "length" and note_format.fits(sections, lane.run.task.note.max_tokens)
        ):
            return sections
        else:
            problem = "it is too long"
        if asked_twice:
            break
        agent.tell("note", templates.render("note_again", problem=problem, **_values(lane)))
    return None


async def _from_digest(lane: Lane) -> Sections | None:
    writer = lane.keeper("note")
    if "note" not in lane.instance.threads or writer.thread.parent:
        system = lane.run.with_rules(_DIGEST_SYSTEM)
        if (question := _affordable_digest(lane, system)) is None:
            return None
        writer.begin(system, question)
    reply = await _reply(lane, writer)
    return _whole(lane, reply.text if reply else "")


async def _checked(lane: Lane, sections: Sections) -> Sections | None:
    """The note as a fresh judge repairs it, having compared it with what happened."""
    thread = lane.instance.thread
    log = digest(thread.as_it_stood().messages, readable_bytes(lane.run.state, thread, False))
    scores = [describe_attempt(attempt) for attempt in lane.instance.attempts[-100:]]
    values = _values(lane) | {"log": log, "scores": scores, "draft": note_format.write(sections)}
    return _whole(lane, await judge.ask(lane, "note", **values))


def _whole(lane: Lane, text: str) -> Sections | None:
    sections = note_format.parse(text, lane.run.task.note.sections)
    return sections if len(sections) == len(lane.run.task.note.sections) else None


def _affordable_digest(lane: Lane, system: str) -> str | None:
    run = lane.run
    thread = lane.instance.thread
    most = readable_bytes(run.state, thread, lane.instance.ended_by == "overflow")
    for limit in (most, most // 4, most // 20):
        log = digest(thread.messages, limit)
        question = run.templates.render("digest", log=log, **_values(lane))
        with suppress(BudgetSpent):
            run.meter.allowance(size(system + question) * 11 // 10 + 1000, "note", lane.number)
            return question
    return None


async def _reply(lane: Lane, agent: Agent | AgentThread) -> Reply | None:
    """The reply to the thread's last message, or None if none can be had in time."""
    if agent.thread.last_reply:
        return agent.thread.last_reply
    deadline = lane.clock.read() + lane.run.task.note.timeout

    def too_late() -> bool:
        return lane.clock.read() >= deadline or window.has_reached(lane.run.state, window.LAST_CALL)

    try:
        with lane.clock.running():
            return await run_until(when(too_late), agent.answer("note"))
    except (BudgetSpent, Overflow, CutOff):
        return None
    except Rejected as error:
        if not conversations.is_external(lane):
            raise
        lane.record(e.Warned(f"A request for the note failed: {error}"))
        return None
    except Paused:
        if lane.run.state.stop_requested:
            return None
        raise


def _from_code(lane: Lane) -> Sections:
    headings = lane.run.task.note.sections
    inherited = note_format.parse(str(_values(lane)["inherited"]), headings)
    lines: dict[str, list[str]] = {heading: [] for heading in headings}
    for attempt in [a for a in lane.instance.attempts if a.by == "agent"][-10:]:
        heading = "Failures" if attempt.error and "Failures" in lines else headings[0]
        lines[heading].append(f"- Scored: {describe_attempt(attempt)}")
    for heading, claims in inherited.items():
        kept = [line for line in claims.splitlines() if line not in (_NOTHING, _INHERITED)]
        lines[heading] += [_INHERITED, *kept] if kept else []
    return {heading: "\n".join(own) or _NOTHING for heading, own in lines.items()}
