"""Takes an external agent's requests.

A request of the main thread waits until the supervisor allows a step. Side requests go at once.
"""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from orchestrator.agents.gateway import history
from orchestrator.agents.gateway.recorder import Recorder
from orchestrator.agents.gateway.server import Exchange, GatewayServer
from orchestrator.agents.gateway.validate import InvalidRequest, RequestValidator
from orchestrator.journal import events as e
from orchestrator.journal.retry import OutageRetry
from orchestrator.journal.state.raw_request import RawRequest
from orchestrator.journal.state.thread import Thread
from orchestrator.journal.writer import Journal
from orchestrator.meter.meter import Meter
from orchestrator.models.base import Overflow, Refused, Rejected, Unavailable
from orchestrator.support.aio import CutOff, run_until

_SIDES_REMEMBERED = 64

PurposeHint = Callable[[Mapping[str, str]], e.Purpose | None]
"""What a request is for, where its headers say."""


class Gateway:
    """Serves one process of an agent, with a token of its own. `notify` is called at any news."""

    def __init__(
        self,
        journal: Journal,
        meter: Meter,
        recorder: Recorder,
        hint: PurposeHint,
        notify: Callable[[], None],
    ) -> None:
        self.token = f"gateway-{secrets.token_hex(24)}"
        self.is_over: Callable[[], bool] = bool  # no further request may be made
        self.refused = ""  # the reason given for the latest refusal
        self.failure: Exception | None = None  # of a side request, where it concerns the run
        self._meter = meter
        self._recorder = recorder
        self._hint = hint
        self._notify = notify
        self._validator = RequestValidator(self.token, journal.state.task.model, journal.secrets)
        self.server = GatewayServer(self._receive)
        self._arrived: deque[tuple[Exchange, RawRequest]] = deque()
        self._main: Exchange | None = None
        self._answered_sides: deque[Thread] = deque(maxlen=_SIDES_REMEMBERED)
        self._serving: set[asyncio.Task[None]] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._serving)

    @property
    def has_been_asked(self) -> bool:
        return self._main is not None

    @property
    def held(self) -> Exchange | None:
        """The main thread's request, once it is journalled and until it is answered."""
        return self._main if self._main and not self._main.over.is_set() else None

    async def settle(self) -> None:
        """Take no more requests, and charge those that are under way."""
        self.is_over = lambda: True
        for side in self._serving:
            side.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)

    def close(self) -> None:
        self.server.close()

    def hold_next(self) -> bool:
        """Journal the main thread's next request, if it has come."""
        if not self._arrived:
            return False
        is_first = self._main is None
        self._main, request = self._arrived.popleft()
        self._recorder.follow_main(request, is_first)
        return True

    async def forward(
        self, exchange: Exchange, thread: Thread, patience: OutageRetry | None = None
    ) -> bool:
        """Whether the agent got a reply. If Meter.request raises, the exchange is left open."""
        self._recorder.splice_untold(thread)
        try:
            asking = self._meter.request(thread, thread.purpose, exchange, patience)
            reply = await run_until(exchange.over.wait, asking)
        except CutOff:
            if patience:  # or an agent with a short time-out could spend for ever, and take no step
                await patience.wait("timeout", "The agent gave up waiting for its reply.")
            return False
        except Unavailable as error:  # part of a reply has gone out, so the agent must ask again
            exchange.refuse(502, str(error))
            return False
        for call in reply.calls:
            self._recorder.record(thread, e.CallStarted(call.id))
        exchange.finish()
        return True

    def _receive(self, exchange: Exchange) -> None:
        try:
            request = self._validator.validate(exchange)
        except InvalidRequest as refusal:
            self.refused = str(refusal)
            exchange.refuse(refusal.status, self.refused)
            return
        if request.settings.get("stream"):
            exchange.content_type = "text/event-stream"
        request = history.spliced(request, self._recorder.instance.splices)
        purpose = self._hint(exchange.headers) or self._guess(request)
        if purpose == "work":
            self._arrived.append((exchange, request))
            self._notify()
        else:
            self._serving.add(side := asyncio.create_task(self._serve(exchange, request, purpose)))
            side.add_done_callback(self._side_ended)

    def _guess(self, request: RawRequest) -> e.Purpose:
        main = self._recorder.instance.thread.native
        if request.settings.get("max_tokens") == 1:  # it only keeps a cache warm
            return "aside"
        is_free = not (self._arrived or self.held)  # a conversation asks one thing at a time
        if is_free and self._is_main(main, request):
            return "work"
        lacks_tools = main and history.has_tools(main) and not history.has_tools(request)
        return "aside" if lacks_tools else "delegate"

    def _is_main(self, main: RawRequest | None, request: RawRequest) -> bool:
        if main is None or not self.has_been_asked or history.continues(main, request):
            return True
        if self._side_of(request):
            return False
        # The first request may have been for a title, or the agent may have compacted.
        takes_over = history.has_tools(request) and not history.has_tools(main)
        return takes_over or history.instructions_and_tools(main) == history.instructions_and_tools(
            request
        )

    def _side_of(self, request: RawRequest) -> Thread | None:
        for thread in reversed(self._answered_sides):
            items = thread.native.items if thread.native else []
            if history.shared(items, request.items) == len(items):
                return thread
        return None

    async def _serve(self, exchange: Exchange, request: RawRequest, purpose: e.Purpose) -> None:
        if self.is_over():
            raise CutOff
        if purpose == "summary":  # the last results are in no request of the old thread
            self._recorder.answer_calls(self._recorder.instance.thread, request)
        if (thread := self._side_of(request)) and thread.purpose == purpose:
            self._answered_sides.remove(thread)
            self._recorder.follow(thread, request)
        else:
            thread = self._recorder.open(purpose, request)
        try:
            await self.forward(exchange, thread)
        except (Rejected, Overflow) as error:
            pass_on(error, exchange)
        self._answered_sides.append(thread)

    def _side_ended(self, side: asyncio.Task[None]) -> None:
        self._serving.discard(side)
        with suppress(asyncio.CancelledError):
            if isinstance(error := side.exception(), Exception):
                self.failure = self.failure or error
        self._notify()


def pass_on(error: Rejected | Overflow, exchange: Exchange) -> None:
    """The agent may know a remedy: to compact, or to do without a feature."""
    is_too_long = not isinstance(error, Rejected | Refused)
    exchange.refuse(400, str(error), "context_length_exceeded" if is_too_long else None)
