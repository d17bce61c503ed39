"""An external agent that reaches its provider by itself. Nothing can be held, so a step watches."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from orchestrator.agents.base import StepControl
from orchestrator.agents.external.base import ExternalAgent, ExternalAgentContext
from orchestrator.agents.external.process import FEED
from orchestrator.agents.external.programs.base import LogEntry, LoggedError, LoggedReply, LogParser
from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.journal.retry import OutageRetry
from orchestrator.messages import Prompt, Reply, Result
from orchestrator.models.base import NoCredit, Rejected, Unavailable
from orchestrator.models.endpoint import Endpoint, login
from orchestrator.models.errors import classify
from orchestrator.models.reply import build_reply
from orchestrator.models.wire import Json, well_formed
from orchestrator.support.aio import never, run_until

_POLL = 0.01
_MOST_READ = 64 << 20
_STATUS_OF_WORDS = {
    "^quota exceeded": 402,  # Codex, for an account without credit
    "limit": 429,
    "log ?in|sign in|authenticat|unauthorized": 401,
    "invalid_request": 400,
}


class DirectAgent(ExternalAgent):
    """Its program has a login of its own, so its work and spending are read from its log."""

    def __init__(self, context: ExternalAgentContext) -> None:
        super().__init__(context)
        self._unread: deque[LogEntry] = deque()
        self._early: dict[str, Result] = {}  # a call can be answered before its reply has ended
        self._following: asyncio.Task[None] | None = None
        self._purpose_now: e.Purpose = "work"
        self._has_replied = False
        self._complaint = ""
        self._retry: OutageRetry | None = None

    async def step(self, control: StepControl) -> None:
        self._meter.allowance(self.thread.most_tokens, "work", self._lane)
        if self._process and (untold := self.thread.untold):  # it listens only as it starts
            await self.aclose()
            if not self.thread.untold:
                self.tell("nudge", untold)
        await run_until(control.cutoff, self._watch(control))

    async def answer(self, purpose: e.Purpose) -> Reply:
        thread = self.thread
        self._purpose_now = purpose
        self._meter.allowance(thread.most_tokens, purpose, self._lane)
        before = thread.replies
        try:
            while thread.replies == before:
                if self._must_start_afresh:
                    raise Rejected(f"{self._task.agent.label} has lost its session.")
                await self._watch(StepControl(never))
        finally:
            await self.aclose()
        return next(m for m in reversed(thread.messages) if isinstance(m, Reply))

    async def aclose(self) -> None:
        was_running = self._process is not None and not self._process.ended.done()
        if self._process:
            await self._process.stop()
        if self._following:
            following = self._following
            self._following = None
            await following
        while self._unread:
            self._journal_news(self._unread.popleft())
        if was_running and not self.thread.last_reply and not self.thread.unanswered:
            self._meter.charge_unseen(self.thread, self._purpose_now, None, None)
        await super().aclose()

    async def _watch(self, control: StepControl) -> None:
        """Return when a reply's calls are all answered, or the program is gone."""
        thread = self.thread
        before = self.thread.replies
        following = self._following or await self._start()
        while True:
            while self._unread:
                self._journal_news(self._unread.popleft())
                if thread.replies == before:
                    continue
                if self._purpose_now != "work" or not (thread.unanswered or thread.last_reply):
                    return None
            if following.done():
                return await self._after_exit()
            if thread.unanswered:  # its sub-agents are spending
                self._meter.allowance(thread.most_tokens, "aside", self._lane)
            if not await self._wait_for_news(control):
                return await self._stop_for_silence(self._has_replied)

    async def _start(self) -> asyncio.Task[None]:
        assert self._program.log_parser
        read = await self._context.sandbox.open_log(FEED)
        self._has_replied = False
        self._complaint = ""
        key = login(self._task.agent)
        self._launch(self._invocation(key, has_session=bool(self.thread.replies)))
        self._following = asyncio.create_task(self._follow(read, self._program.log_parser()))
        self._following.add_done_callback(lambda _: self._news.set())
        return self._following

    async def _follow(self, read: Callable[[int], Awaitable[bytes]], feed: LogParser) -> None:
        assert self._process
        ended = self._process.ended
        pending = b""
        while True:
            had_ended = ended.done()
            data = await read(_MOST_READ)
            if had_ended and not data:
                return
            *lines, pending = (pending[-_MOST_READ:] + data).split(b"\n")
            for name, _, line in (line.partition(b" ") for line in lines):
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    self._unread += feed.take(name.decode(), well_formed(json.loads(line)))
                self._news.set()
            await asyncio.sleep(_POLL)

    def _journal_news(self, news: LogEntry) -> None:
        thread = self.thread
        match news:
            case LoggedError():
                self._complaint = news.text
            case LoggedReply(is_main=False):
                opened = e.ThreadOpened("delegate", thread.model, "", (), (Prompt(""),), side=True)
                side = self._open(opened)
                reply = build_reply(news.blocks, news.stop, ())
                self._meter.charge_unseen(side, "delegate", reply, news.usage)
            case LoggedReply():
                self.close_calls("no_result")
                reply = build_reply(news.blocks, news.stop, thread.messages)
                self._meter.charge_unseen(thread, self._purpose_now, reply, news.usage)
                self._meter.record_refusal(thread, news.refusal)
                self._has_replied = True
                self._complaint = ""
                self._retry = None
                for call in reply.calls:
                    self._record(e.CallStarted(call.id))
            case Result():
                self._early[news.call] = news
        for id in self._early.keys() & thread.unanswered.keys():
            self._record(e.CallAnswered(self._early.pop(id)))

    async def _after_exit(self) -> None:
        if not (complaint := self._complaint.strip()) or self._is_idle:
            await self._note_exit(self._has_replied)
            return
        await self.aclose()
        agent = self._task.agent
        provider = Endpoint(
            f"//The provider of {agent.label}", True, str(agent.login), login(agent)
        )
        status, body = _as_response(self._journal.redact(complaint))
        error = classify(provider, self.thread.model, status, body, {})
        if isinstance(error, NoCredit):
            raise Paused("no_credit", str(error))
        if not isinstance(error, Unavailable):
            raise error
        self._retry = self._retry or OutageRetry(self._journal, self._lane)
        await self._retry.wait(error.trouble, str(error))


def _as_response(complaint: str) -> tuple[int, Json]:
    """A program quotes the provider's status, or only its words. A guess is not shown as fact."""
    if status := re.search(r"\b[45]\d\d\b", complaint):
        return int(status[0]), {"message": complaint}
    words = complaint.lower()
    guess = next((code for clue, code in _STATUS_OF_WORDS.items() if re.search(clue, words)), 500)
    return 200, {"code": guess, "message": complaint}
