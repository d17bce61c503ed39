"""An external agent behind the gateway. A step lets one request through, and waits for the next."""

from orchestrator.agents.base import StepControl
from orchestrator.agents.external.base import ExternalAgent, ExternalAgentContext
from orchestrator.agents.gateway.gateway import Gateway, pass_on
from orchestrator.agents.gateway.recorder import Recorder
from orchestrator.journal import events as e
from orchestrator.journal.retry import OutageRetry
from orchestrator.models.base import Overflow, Refused, Rejected
from orchestrator.sandbox.network.relay import Relay
from orchestrator.support.aio import run_until

_MOST_REJECTIONS = 6  # in a row; Claude Code tries five times, each with fewer features


class ProxiedAgent(ExternalAgent):
    """Every request of its program passes the gateway, and so the meter."""

    def __init__(self, context: ExternalAgentContext) -> None:
        super().__init__(context)
        state = context.journal.state
        self._recorder = Recorder(
            context.journal,
            context.lane,
            lambda: context.templates.render("rules", rules=state.rules),
        )
        self._gateway: Gateway | None = None
        self._relay: Relay | None = None
        self._rejections: list[Rejected | Overflow] = []
        self._was_answered = False  # since its process started
        self._retry: OutageRetry | None = None  # outlasts a request that the agent gives up on

    async def step(self, control: StepControl) -> None:
        await run_until(control.cutoff, self._step(control))

    async def aclose(self) -> None:
        gateway = self._gateway
        self._gateway = None
        try:
            if gateway:
                await gateway.settle()
            await super().aclose()
        finally:
            if gateway:  # last, or the agent would take it for an outage and act on that
                gateway.close()
            if self._relay:
                await self._relay.aclose()

    async def _step(self, control: StepControl) -> None:
        gateway = self._gateway or await self._start()
        gateway.is_over = control.is_over
        if not gateway.held:
            await self._next_request(gateway, control)
        if gateway.held and not control.is_over():
            await self._forward(gateway)
            await self._next_request(gateway, control)
            self._warn_of_reset(control)

    async def _start(self) -> Gateway:
        context = self._context
        gateway = Gateway(
            context.journal,
            context.meter,
            self._recorder,
            self._program.hint,
            self._news.set,
        )
        self._was_answered = False
        if self._relay:  # a step may have been cut off while it started
            self._relay.close()
        relay = self._relay = Relay(context.sandbox, [0], gateway.server.serve)
        await relay.ready()
        self._gateway = gateway
        address = f"http://127.0.0.1:{relay.port}"
        self._launch(self._invocation(gateway.token, bool(self.thread.native), address))
        return gateway

    async def _forward(self, gateway: Gateway) -> None:
        exchange = gateway.held
        assert exchange
        self._retry = self._retry or OutageRetry(self._journal, self._lane)
        try:
            if await gateway.forward(exchange, self.thread, self._retry):
                self._retry = None
                self._rejections = []
                self._was_answered = True
        except (Rejected, Overflow) as error:
            self._rejections.append(error)
            if self._calls_for_a_reset(error) or len(self._rejections) >= _MOST_REJECTIONS:
                await self._give_up()
            pass_on(error, exchange)

    def _calls_for_a_reset(self, error: Rejected | Overflow) -> bool:
        # A new process or history may hold something that the agent sheds once it is refused.
        if isinstance(error, Refused) and not (self._was_answered and self.thread.replies):
            return False
        return isinstance(error, Overflow) and self._task.reset.enabled

    async def _give_up(self) -> None:
        error = self._rejections[-1]
        self._rejections = []
        await self.aclose()
        raise error

    async def _next_request(self, gateway: Gateway, control: StepControl) -> None:
        """Return when the main thread's request is held, or the program is gone."""
        assert self._process
        while not gateway.hold_next():
            if gateway.failure and not gateway.is_busy:
                raise gateway.failure
            if self._process.ended.done():
                if self._rejections:
                    await self._give_up()
                refused = gateway.refused and f"The gateway told it: {gateway.refused}"
                return await self._note_exit(gateway.has_been_asked, refused)
            if not (await self._wait_for_news(control) or gateway.is_busy):
                return await self._stop_for_silence(gateway.has_been_asked)
        return None

    def _warn_of_reset(self, control: StepControl) -> None:
        """Only the warning is passed on: words in the user's role at every step would distract."""
        instance = self._recorder.instance
        if not instance.announced and (footer := control.footer()) and instance.announced:
            self._journal.append(e.Noticed(footer, lane=self._lane))
