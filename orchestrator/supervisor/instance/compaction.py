"""Shortens a conversation without ending its instance, by opening a new thread."""

import asyncio
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from orchestrator.journal.state.thread import BARE, BYTES_PER_TOKEN, turns_of, without_thinking
from orchestrator.messages import Message, Prompt, Result
from orchestrator.meter.admission import BudgetSpent
from orchestrator.meter.sizes import sizes
from orchestrator.models.base import Overflow
from orchestrator.supervisor import judge
from orchestrator.supervisor.digest import digest, readable_bytes
from orchestrator.supervisor.handoff import opening
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.files import create_anew
from orchestrator.support.text import clip, size

_SUMMARY_TOKENS = 4000
_NOT_WORTH_DROPPING = 200  # bytes of a result


class Compactor:
    """Each method is called between steps, and raises what Meter.request does."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._spec = lane.run.task.compact
        self._background: tuple[str, int, asyncio.Task[str]] | None = None

    async def compact(self, why: str) -> None:
        thread = self._lane.instance.thread
        spec = self._spec
        if why == "overflow" and not turns_of(thread.messages):  # the summary itself is not taken
            self._open("", [], BARE)
        elif why in ("window", "overflow", "budget"):
            # Whatever the strategy has tried was not enough, and only a summary is sure to be.
            await self.aclose()
            self._open(await self._summary(why == "overflow"), [], why)
        elif not spec.background:
            summary = await self._summary() if spec.summary else ""
            self._open(summary, self._kept(turns_of(thread.messages), spec.keep), why)
        elif self._background is None:
            turns = len(turns_of(thread.messages))
            self._lane.keeper("summary").branch_from(thread)
            self._background = (why, turns, asyncio.create_task(self._checked_summary(turns)))

    def adopt_background(self) -> None:
        """If a summary is ready, go on from it and from the steps taken meanwhile."""
        if self._background and self._background[2].done():
            (why, covered, task) = self._background
            self._background = None
            turns = turns_of(self._lane.instance.thread.messages)
            self._open(
                task.result(), self._kept(turns, len(turns) - covered + self._spec.keep), why
            )

    async def aclose(self) -> None:
        if self._background:
            (_, _, task) = self._background
            self._background = None
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def _open(self, summary: str, kept: Sequence[Message], why: str) -> None:
        """The new thread has the rules and the goal afresh."""
        lane = self._lane
        system, first = opening.first_words(lane, lane.instance.started)
        recap = lane.run.templates.render("compacted", summary=clip(summary, self._limit))
        lane.agent().open_thread(system, [Prompt(f"{first}\n\n{recap}"), *kept], why)

    def _kept(self, turns: list[list[Message]], count: int) -> list[Message]:
        split = max(len(turns) - count, 0)
        older = [m for turn in turns[:split] for m in turn] if self._spec.drop == "results" else []
        latest = [message for turn in turns[split:] for message in turn]
        # Servers that give their reasoning as plain text can refuse a call that comes without it.
        kept = [*map(self._without_result, older), *latest]
        return [without_thinking(message, only_signed=True) for message in kept]

    def _without_result(self, message: Message) -> Message:
        if not isinstance(message, Result) or size(message.text) <= _NOT_WORTH_DROPPING:
            return message
        sandbox = self._lane.shell.sandbox
        data = message.text.encode()
        name = f"io/{hashlib.sha256(data).hexdigest()[:12]}.result"
        os.close(create_anew(sandbox.folder / name, data))
        pointer = f"[Dropped. It is in $ORCHESTRATE_DIR/{name}]"
        return msgspec.structs.replace(message, text=pointer)

    @property
    def _limit(self) -> int:
        """Of a summary, in bytes."""
        window = sizes(self._lane.run.state).window or 10**9
        return min(_SUMMARY_TOKENS, window // 8) * BYTES_PER_TOKEN

    async def _summary(self, overflowed: bool = False, branched: bool = False) -> str:
        """From the conversation itself, else from a digest of it, else that digest."""
        lane = self._lane
        writer = self._lane.keeper("summary")
        thread = lane.instance.thread
        render = lane.run.templates.render
        words = self._limit // 8
        if not overflowed:
            if not branched:
                writer.branch_from(thread)
            writer.tell("summary", render("summary", words=words, log=""))
            if text := await self._answer():
                return text
        log = digest(thread.messages, readable_bytes(lane.run.state, thread, overflowed))
        writer.begin(thread.system, render("summary", words=words, log=log))
        return await self._answer() or digest(thread.messages, min(self._limit, size(log)))

    async def _answer(self) -> str:
        with suppress(Overflow, BudgetSpent):
            reply = await self._lane.keeper("summary").answer("summary")
            if reply.stop in ("end", "length") and not reply.calls:
                return reply.text.strip()
        return ""

    async def _checked_summary(self, covered: int) -> str:
        summary = await self._summary(branched=True)
        thread = self._lane.instance.thread
        meanwhile = [message for turn in turns_of(thread.messages)[covered:] for message in turn]
        if not meanwhile:
            return summary
        log = digest(meanwhile, self._limit)
        return await judge.ask(self._lane, "summary", summary=summary, log=log) or summary
