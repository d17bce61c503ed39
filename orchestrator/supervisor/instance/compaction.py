"""Shortens a conversation without ending its instance, by opening a new thread."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from orchestrator.journal.state.thread import BARE, BYTES_PER_TOKEN, turns_of, without_thinking
from orchestrator.messages import Message, Prompt, Result
from orchestrator.meter.admission import BudgetSpent
from orchestrator.meter.sizes import sizes
from orchestrator.models.base import Overflow
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.digest import digest, readable_bytes
from orchestrator.supervisor.handoff.opening import Opening
from orchestrator.supervisor.judge import Judge
from orchestrator.supervisor.lane.conversations import Conversations
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.support.templates import message
from orchestrator.support.text import clip, size

_SUMMARY_TOKENS = 4000
_NOT_WORTH_DROPPING = 200  # bytes of a result


class Compactor:
    """Each method is called between steps, and raises what Meter.request does."""

    def __init__(
        self,
        log: LaneLog,
        sandbox: LaneSandbox,
        conversations: Conversations,
        judge: Judge,
        opening: Opening,
        prompts: RunPrompts,
    ) -> None:
        self._log = log
        self._sandbox = sandbox
        self._conversations = conversations
        self._judge = judge
        self._opening = opening
        self._prompts = prompts
        self._spec = self._log.task.compact
        self._background: tuple[str, int, asyncio.Task[str]] | None = None

    async def compact(self, why: str) -> None:
        thread = self._log.instance.thread
        spec = self._spec
        if why == "overflow" and not turns_of(thread.messages):  # the summary itself is not taken
            self._open("", [], BARE)
        elif why in ("window", "overflow", "budget"):
            # Whatever the strategy has tried was not enough, and only a summary is sure to be.
            await self.aclose()
            self._open(await self._summary(why == "overflow"), [], why)
        elif not spec.background:
            summary = await self._summary() if spec.summary else ""
            self._open(summary, await self._kept(turns_of(thread.messages), spec.keep), why)
        elif self._background is None:
            turns = len(turns_of(thread.messages))
            self._conversations.thread("summary").branch_from(thread)
            self._background = (why, turns, asyncio.create_task(self._checked_summary(turns)))

    async def adopt_background(self) -> None:
        """If a summary is ready, go on from it and from the steps taken meanwhile."""
        if self._background and self._background[2].done():
            why, covered, task = self._background
            self._background = None
            turns = turns_of(self._log.instance.thread.messages)
            self._open(
                task.result(), await self._kept(turns, len(turns) - covered + self._spec.keep), why
            )

    async def aclose(self) -> None:
        if self._background:
            _, _, task = self._background
            self._background = None
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def _open(self, summary: str, kept: Sequence[Message], why: str) -> None:
        """The new thread has the rules and the goal afresh."""
        system, first = self._opening.opening_messages(self._log.instance.started)
        recap = self._prompts.render("compacted", summary=clip(summary, self._limit))
        self._conversations.builtin().open_thread(
            system, [Prompt(f"{first}\n\n{recap}"), *kept], why
        )

    async def _kept(self, turns: list[list[Message]], count: int) -> list[Message]:
        split = max(len(turns) - count, 0)
        older = [m for turn in turns[:split] for m in turn] if self._spec.drop == "results" else []
        latest = [message for turn in turns[split:] for message in turn]
        kept = [await self._without_result(message) for message in older] + latest
        # Servers that give their reasoning as plain text can refuse a call that comes without it.
        return [without_thinking(message, only_signed=True) for message in kept]

    async def _without_result(self, entry: Message) -> Message:
        if not isinstance(entry, Result):
            return entry
        if entry.images:
            entry = Result(entry.call, f"{entry.text}\n{message('tools/calls', 'image_dropped')}")
        if size(entry.text) <= _NOT_WORTH_DROPPING:
            return entry
        data = entry.text.encode()
        name = f"{hashlib.sha256(data).hexdigest()[:12]}.result"
        await self._sandbox.current.put_file(name, data)
        return msgspec.structs.replace(entry, text=message("tools/calls", "dropped", name=name))

    @property
    def _limit(self) -> int:
        """Of a summary, in bytes."""
        window = sizes(self._log.run_state).window or 10**9
        return min(_SUMMARY_TOKENS, window // 8) * BYTES_PER_TOKEN

    async def _summary(self, overflowed: bool = False, branched: bool = False) -> str:
        """From the conversation itself, else from a digest of it, else that digest."""
        writer = self._conversations.thread("summary")
        thread = self._log.instance.thread
        render = self._prompts.render
        words = self._limit // 8
        if not overflowed:
            if not branched:
                writer.branch_from(thread)
            writer.tell("summary", render("summary", words=words, log=""))
            if text := await self._answer():
                return text
        log = digest(thread.messages, readable_bytes(self._log.run_state, thread, overflowed))
        writer.begin(thread.system, render("summary", words=words, log=log))
        return await self._answer() or digest(thread.messages, min(self._limit, size(log)))

    async def _answer(self) -> str:
        with suppress(Overflow, BudgetSpent):
            reply = await self._conversations.thread("summary").answer("summary")
            if reply.stop in ("end", "length") and not reply.calls:
                return reply.text.strip()
        return ""

    async def _checked_summary(self, covered: int) -> str:
        summary = await self._summary(branched=True)
        thread = self._log.instance.thread
        meanwhile = [message for turn in turns_of(thread.messages)[covered:] for message in turn]
        if not meanwhile:
            return summary
        log = digest(meanwhile, self._limit)
        return await self._judge.ask("summary", summary=summary, log=log) or summary
