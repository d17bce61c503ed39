"""Shortens a conversation without ending its instance, by opening a new thread."""

from contextlib import suppress

from orchestrator.journal.threads import BYTES_PER_TOKEN
from orchestrator.meter.sizes import sizes
from orchestrator.models.base import Overflow
from orchestrator.records import Prompt
from orchestrator.supervisor import opening
from orchestrator.supervisor.digest import digest, readable_bytes
from orchestrator.supervisor.lane import LiveLane
from orchestrator.text import clip

_SUMMARY_TOKENS = 4000


async def compact(lane: LiveLane, why: str) -> None:
    """The new thread has the rules and the goal afresh, then a summary. Raises BudgetSpent."""
    thread = lane.instance.thread
    window = sizes(lane.run.state).window or thread.likely_tokens
    limit = min(_SUMMARY_TOKENS, window // 8) * BYTES_PER_TOKEN
    summary = clip(await _summary(lane, why, limit), limit)
    system, first = opening.first_words(lane, lane.instance.started.briefing)
    recap = lane.run.templates.render("compacted", summary=summary)
    lane.agent().open_thread(system, [Prompt(f"{first}\n\n{recap}")], why=why)


async def _summary(lane: LiveLane, why: str, limit: int) -> str:
    """From the conversation itself, else from a digest of it, else that digest."""
    thread, templates, writer = lane.instance.thread, lane.run.templates, lane.agent("summary")
    words = limit // 8
    if why != "overflow":
        with suppress(Overflow):
            writer.branch_from(thread)
            writer.tell("summary", templates.render("summary", words=words, log=""))
            if text := await _answer(lane):
                return text
    log = digest(thread.messages, readable_bytes(lane.run.state, thread, why == "overflow"))
    with suppress(Overflow):
        writer.begin(thread.system, templates.render("summary", words=words, log=log))
        if text := await _answer(lane):
            return text
    return digest(thread.messages, limit)


async def _answer(lane: LiveLane) -> str:
    reply = await lane.agent("summary").answer("summary")
    return "" if reply.calls or reply.stop not in ("end", "length") else reply.text.strip()
