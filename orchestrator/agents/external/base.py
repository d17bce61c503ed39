"""What the two ways of running an external agent share: starting it, watching it, ending it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.agents.base import StepControl
from orchestrator.agents.conversation import AgentThread
from orchestrator.agents.external.process import Invocation, Process, describe_exit, state_folder
from orchestrator.agents.external.programs import PROGRAMS, LaunchRequest
from orchestrator.errors import OrchestrateError
from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from orchestrator.meter.meter import Meter
from orchestrator.meter.sizes import sizes
from orchestrator.sandbox.base import Sandbox
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.templates import Templates
from orchestrator.support.units import format_duration

_GRACE = 30.0  # seconds in which an agent's own time-out can come before ours


@dataclass(frozen=True)
class ExternalAgentContext:
    """Where an external agent works."""

    journal: Journal
    meter: Meter
    lane: int
    sandbox: Sandbox
    templates: Templates
    opening: Callable[[], str]  # the instance's first message, afresh


class ExternalAgent(AgentThread):
    """Its steps are taken by a program in the sandbox."""

    def __init__(self, context: ExternalAgentContext) -> None:
        super().__init__(context.journal, context.meter, context.lane, "work")
        self._context = context
        self._task = context.journal.state.task
        self._program = PROGRAMS[self._task.agent.name]
        self._process: Process | None = None
        self._news = asyncio.Event()
        self._resumed = self._must_start_afresh = False

    async def aclose(self) -> None:
        if self._process:
            process = self._process
            self._process = None
            await process.stop()
        self.close_calls("agent_stopped")

    def _invocation(self, key: str, has_session: bool, address: str = "") -> Invocation:
        """With all that the thread was told since the program last ran."""
        context = self._context
        agent = self._task.agent
        thread = self.thread
        # Until a first reply, a program may have saved nothing.
        can_resume = bool((agent.name or agent.resume) and (thread.replies or thread.why))
        can_resume &= not self._must_start_afresh
        self._resumed = has_session and can_resume
        self._must_start_afresh = False
        self.close_calls("agent_stopped")
        if has_session and not thread.untold:
            self.tell("nudge", context.templates.render("outside", silent=""))
        prompt = thread.untold
        if has_session and not self._resumed:
            prompt = context.templates.render(
                "outside_afresh", opening=context.opening(), told=prompt
            )
        size = sizes(context.journal.state)
        state = state_folder(context.sandbox)
        task = self._task.but(model=context.journal.state.as_begun(self._task.model))
        start = LaunchRequest(task, size, state, thread.system, prompt, self._resumed, key, address)
        return self._program.invoke(start)

    def _launch(self, invocation: Invocation) -> None:
        self._process = Process(self._context.sandbox, invocation)
        self._process.ended.add_done_callback(lambda _: self._news.set())

    async def _wait_for_news(self, control: StepControl) -> bool:
        """False if there has been none for longer than a command may take."""
        timeout = self._task.sandbox.command_timeout
        with suppress(CutOff):
            await run_until(self._news.wait, control.time_out(timeout + min(timeout, _GRACE)))
        heard = self._news.is_set()
        self._news.clear()
        return heard

    async def _stop_for_silence(self, has_asked: bool) -> None:
        """It hangs in a command; or it has had its say, and only waits for a job."""
        assert self._process
        process = self._process
        is_idle = self._is_idle
        await self.aclose()
        silent = format_duration(self._task.sandbox.command_timeout)
        if not has_asked:
            how = describe_exit(process.ended.result())
            self._never_asked(f"was stopped after {silent}, and {how}")
        elif not is_idle:
            self.tell("nudge", self._context.templates.render("outside", silent=silent))

    async def _note_exit(self, has_asked: bool, remark: str = "") -> None:
        """Its exit code says little: some exit with 0 after an error. Its thread says more."""
        assert self._process
        result = self._process.ended.result()
        is_idle = self._is_idle
        await self.aclose()
        if not has_asked and result.code is not None:
            self._never_asked(f"{describe_exit(result)}\n{remark}".strip())
        elif not (is_idle and result.ok):
            warning = f"{self._task.agent.label} {describe_exit(result)}"
            self._journal.append(e.Warned(warning, lane=self._lane))
            if result.code is not None:
                self._journal.append(e.AgentCrashed(describe_exit(result), lane=self._lane))

    def _never_asked(self, how: str) -> None:
        if not self._resumed:
            raise OrchestrateError(f"{self._task.agent.label} never reached its model. It {how}")
        self._must_start_afresh = True
        resumer = self._task.agent.name or "agent.resume"
        warning = f"{resumer} could not resume its session, and starts a new one. It {how}"
        self._journal.append(e.Warned(warning, lane=self._lane))

    @property
    def _is_idle(self) -> bool:
        return bool((reply := self.thread.last_reply) and not reply.calls)
