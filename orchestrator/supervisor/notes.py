"""Gets a note out of every instance: from its agent, else from a digest, else from code."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.agents.base import Agent
from orchestrator.errors import Paused
from orchestrator.files import write_whole
from orchestrator.journal import events as e
from orchestrator.journal.narration import describe_attempt
from orchestrator.journal.threads import BYTES_PER_TOKEN, Thread
from orchestrator.meter.admission import BudgetSpent
from orchestrator.meter.sizes import sizes
from orchestrator.models.base import Overflow
from orchestrator.records import Reply
from orchestrator.supervisor import note_text
from orchestrator.supervisor.digest import digest
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.measured import measured
from orchestrator.supervisor.note_text import Sections
from orchestrator.supervisor.opening import with_rules
from orchestrator.text import size
from orchestrator.waiting import CutOff, unless

_DIGEST_SIZES = (60_000, 15_000, 3_000)  # bytes: the first that the budget can pay for
_DIGEST_SYSTEM = "You write short, factual hand-over notes."


@dataclass(frozen=True)
class Draft:
    origin: e.NoteOrigin
    sections: Sections


async def draft(lane: LiveLane) -> Draft:
    """Replies are journalled, so after a crash this pays for none of them again."""
    if lane.instance.spent.steps:
        lane.record(e.Busy("asking for the note"))
        if sections := await _from_agent(lane):
            return Draft("agent", sections)
        if sections := await _from_digest(lane):
            return Draft("digest", sections)
    return Draft("code", _from_code(lane))


async def publish(lane: LiveLane, draft: Draft, attempt: e.Scored | None) -> None:
    run = lane.run
    sections = note_text.trim(draft.sections, run.task.note.max_tokens) | {
        "Measured": await measured(lane, attempt),
        note_text.PERSON: "\n".join(run.state.person_lines),
    }
    text = run.journal.redact(note_text.write(sections))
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
        "inherited": inherited.text if inherited else "",
    }


async def _from_agent(lane: LiveLane) -> Sections | None:
    if lane.instance.ended_by == "overflow" or "note" in lane.instance.threads:
        return None
    agent, thread, templates = lane.agent(), lane.instance.thread, lane.run.templates
    if not thread.prompts["note"]:
        agent.tell("note", templates.render("note", **_values(lane)))
    while reply := await _reply(lane, agent, thread):
        sections, asked_twice = note_text.parse(reply.text), thread.prompts["note"] > 1
        if missing := note_text.missing(sections):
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
    writer = lane.agent("note")
    if "note" not in lane.instance.threads:
        system = with_rules(lane.run, _DIGEST_SYSTEM)
        if (question := _affordable_digest(lane, system)) is None:
            return None
        writer.begin(system, question)
    reply = await _reply(lane, writer, writer.thread)
    sections = note_text.parse(reply.text if reply else "")
    return None if note_text.missing(sections) else sections


def _affordable_digest(lane: LiveLane, system: str) -> str | None:
    run, thread = lane.run, lane.instance.thread
    # With the window unknown, the last request that went through is all that is known to fit.
    overflowed = thread.context if lane.instance.ended_by == "overflow" else 0
    window = min(filter(None, [sizes(run.state).window, overflowed]), default=10**9)
    for limit in _DIGEST_SIZES:
        log = digest(thread.messages, min(limit, window * BYTES_PER_TOKEN // 3))
        question = run.templates.render("digest", log=log, **_values(lane))
        with suppress(BudgetSpent):
            run.meter.allowance(size(system + question) * 11 // 10 + 1000, "note")
            return question
    return None


async def _reply(lane: LiveLane, agent: Agent, thread: Thread) -> Reply | None:
    """The reply to the thread's last message, or None if none can be had in time."""
    if thread.last_reply:
        return thread.last_reply
    deadline = lane.clock.read() + lane.run.task.note.timeout

    async def too_late() -> None:
        while lane.clock.read() < deadline:
            await asyncio.sleep(0.1)

    try:
        with lane.clock.running():
            return await unless(too_late, agent.answer("note"))
    except (BudgetSpent, Overflow, CutOff):
        return None
    except Paused:
        if lane.run.state.is_called_off:
            return None
        raise


def _from_code(lane: LiveLane) -> Sections:
    instance, inherited = lane.instance, note_text.parse(str(_values(lane)["inherited"]))
    tried = [a for a in instance.attempts if a.by == "agent"][-10:]
    own = {
        "Strategies": [f"- Scored: {describe_attempt(a)}" for a in tried if not a.error],
        "Failures": [f"- Scored: {describe_attempt(a)}" for a in tried if a.error],
        "Performance": [],
    }
    return {
        heading: "\n".join([*lines, inherited.get(heading, "")]).strip() or "Nothing was recorded."
        for heading, lines in own.items()
    }
