"""Gets a note out of every instance: from its agent, else from a digest, else from code."""

from contextlib import suppress
from dataclasses import dataclass

from orchestrator.agents.base import Agent
from orchestrator.agents.keeper import ThreadKeeper
from orchestrator.crash import crash_point
from orchestrator.errors import Paused
from orchestrator.files import write_whole
from orchestrator.journal import events as e
from orchestrator.journal.narration import describe_attempt
from orchestrator.journal.state import ENDINGS
from orchestrator.meter.admission import BudgetSpent
from orchestrator.models.base import Overflow, Rejected
from orchestrator.records import Reply
from orchestrator.supervisor import judges, workers
from orchestrator.supervisor.digest import digest, readable_bytes
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.limits import window
from orchestrator.supervisor.notes import note_text
from orchestrator.supervisor.notes.measured import measured
from orchestrator.supervisor.notes.note_text import Sections
from orchestrator.text import size
from orchestrator.waiting import CutOff, once, unless

_DIGEST_SYSTEM = "You write short, factual hand-over notes."
_NOTHING = "Nothing was recorded."
_INHERITED = "From earlier notes, unchecked:"
_CHECKED = "\n- A judge checked the claims above against the log (model-labelled)."


@dataclass(frozen=True)
class Draft:
    origin: e.NoteOrigin
    sections: Sections
    checked: bool = False


def _is_wanted(lane: LiveLane) -> bool:
    task, instance = lane.run.task, lane.instance
    # With resets off a note only closes the run, and a fork is not its close.
    is_for_nobody = not task.reset.enabled and instance.ended_by not in ENDINGS
    return "note" in task.carry and instance.note is None and not is_for_nobody


async def draft(lane: LiveLane) -> Draft | None:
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


async def publish(lane: LiveLane, draft: Draft, attempt: e.Scored | None) -> None:
    run = lane.run
    sections = note_text.trim(draft.sections, run.task.note.max_tokens) | {
        "Measured": await measured(lane, attempt) + (_CHECKED if draft.checked else ""),
        note_text.PERSON: "\n".join(run.state.person_lines),
    }
    text = run.journal.redact(note_text.write(sections))
    crash_point("note")
    file = run.folder.note(lane.instance.number)
    file.parent.mkdir(exist_ok=True)
    # File first: one that differs from the journal is taken for a person's edit.
    write_whole(file, f"{text}\n".encode())
    lane.record(e.NoteWritten(draft.origin, text))


def _values(lane: LiveLane) -> dict[str, object]:
    task, inherited = lane.run.task, lane.state.note
    return {
        "goal": task.goal,
        "words": note_text.words_for(task.note.max_tokens),
        "sections": task.note.sections,
        "inherited": inherited.text if inherited else "",
    }


async def _from_agent(lane: LiveLane) -> Sections | None:
    aside = lane.instance.threads.get("note")
    if lane.instance.ended_by == "overflow" or (aside and not aside.parent):
        return None  # a digest is needed, or already under way
    if lane.run.task.agent.login and workers.is_outside(lane) and not lane.run.task.reset.enabled:
        return None  # in direct mode, nothing can be asked aside
    agent: Agent | ThreadKeeper
    templates = lane.run.templates
    if lane.run.task.reset.enabled:
        agent = workers.worker(lane)
    else:  # the thread may go on, so it must not hear of this
        agent = lane.keeper("note")
        if aside is None:
            agent.branch_from(lane.instance.thread)
    thread, headings = agent.thread, lane.run.task.note.sections
    if not thread.prompts["note"]:
        agent.tell("note", templates.render("note", **_values(lane)))
    while reply := await _reply(lane, agent):
        sections, asked_twice = note_text.parse(reply.text, headings), thread.prompts["note"] > 1
        if missing := [heading for heading in headings if heading not in sections]:
            problem = f"it has nothing under {' or '.join(missing)}"
        elif asked_twice or (
            reply.stop != "length" and note_text.fits(sections, lane.run.task.note.max_tokens)
        ):
            return sections
        else:
            problem = "it is too long"
        if asked_twice:
            break
        agent.tell("note", templates.render("note_again", problem=problem, **_values(lane)))
    return None


async def _from_digest(lane: LiveLane) -> Sections | None:
    writer = lane.keeper("note")
    if "note" not in lane.instance.threads or writer.thread.parent:
        system = lane.run.with_rules(_DIGEST_SYSTEM)
        if (question := _affordable_digest(lane, system)) is None:
            return None
        writer.begin(system, question)
    reply = await _reply(lane, writer)
    return _whole(lane, reply.text if reply else "")


async def _checked(lane: LiveLane, sections: Sections) -> Sections | None:
    """The note as a fresh judge repairs it, having compared it with what happened."""
    thread = lane.instance.thread
    log = digest(thread.as_it_stood().messages, readable_bytes(lane.run.state, thread, False))
    scores = [describe_attempt(attempt) for attempt in lane.instance.attempts[-100:]]
    values = _values(lane) | {"log": log, "scores": scores, "draft": note_text.write(sections)}
    return _whole(lane, await judges.ask(lane, "note", **values))


def _whole(lane: LiveLane, text: str) -> Sections | None:
    sections = note_text.parse(text, lane.run.task.note.sections)
    return sections if len(sections) == len(lane.run.task.note.sections) else None


def _affordable_digest(lane: LiveLane, system: str) -> str | None:
    run, thread = lane.run, lane.instance.thread
    most = readable_bytes(run.state, thread, lane.instance.ended_by == "overflow")
    for limit in (most, most // 4, most // 20):
        log = digest(thread.messages, limit)
        question = run.templates.render("digest", log=log, **_values(lane))
        with suppress(BudgetSpent):
            run.meter.allowance(size(system + question) * 11 // 10 + 1000, "note", lane.number)
            return question
    return None


async def _reply(lane: LiveLane, agent: Agent | ThreadKeeper) -> Reply | None:
    """The reply to the thread's last message, or None if none can be had in time."""
    if agent.thread.last_reply:
        return agent.thread.last_reply
    deadline = lane.clock.read() + lane.run.task.note.timeout

    def too_late() -> bool:
        return lane.clock.read() >= deadline or window.has_reached(lane.run.state, window.LAST_CALL)

    try:
        with lane.clock.running():
            return await unless(once(too_late), agent.answer("note"))
    except (BudgetSpent, Overflow, CutOff):
        return None
    except Rejected as error:
        if not workers.is_outside(lane):
            raise
        lane.record(e.Warned(f"A request for the note failed: {error}"))
        return None
    except Paused:
        if lane.run.state.is_called_off:
            return None
        raise


def _from_code(lane: LiveLane) -> Sections:
    headings = lane.run.task.note.sections
    inherited = note_text.parse(str(_values(lane)["inherited"]), headings)
    lines: dict[str, list[str]] = {heading: [] for heading in headings}
    for attempt in [a for a in lane.instance.attempts if a.by == "agent"][-10:]:
        heading = "Failures" if attempt.error and "Failures" in lines else headings[0]
        lines[heading].append(f"- Scored: {describe_attempt(attempt)}")
    for heading, claims in inherited.items():
        kept = [line for line in claims.splitlines() if line not in (_NOTHING, _INHERITED)]
        lines[heading] += [_INHERITED, *kept] if kept else []
    return {heading: "\n".join(own) or _NOTHING for heading, own in lines.items()}
