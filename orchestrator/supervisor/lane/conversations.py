"""Makes the agents of a lane, and the threads in which a model is only asked something."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator.agents.base import Agent
from orchestrator.agents.builtin import BuiltinAgent
from orchestrator.agents.conversation import AgentThread
from orchestrator.agents.external.base import ExternalAgentContext
from orchestrator.agents.external.direct import DirectAgent
from orchestrator.agents.external.proxied import ProxiedAgent
from orchestrator.agents.tools.base import Toolbox
from orchestrator.agents.tools.context import ToolContext
from orchestrator.agents.tools.table import toolbox_for
from orchestrator.journal import events as e
from orchestrator.meter.meter import Meter
from orchestrator.meter.sizes import SHORTEST_REPLY
from orchestrator.sandbox.base import Sandbox
from orchestrator.startup.skills import SKILLS
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.handoff.opening import Opening
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox


class Conversations:
    """Each agent keeps its thread in the journal, so a new one goes on where the last stopped."""

    def __init__(
        self,
        log: LaneLog,
        meter: Meter,
        sandbox: LaneSandbox,
        prompts: RunPrompts,
        opening: Opening,
    ) -> None:
        self._log = log
        self._meter = meter
        self._sandbox = sandbox
        self._prompts = prompts
        self._opening = opening
        self._open_tools: Toolbox | None = None

    def thread(self, purpose: e.Purpose) -> AgentThread:
        """For a thread in which nothing is run: a note, a summary, a question aside."""
        return AgentThread(self._log.journal, self._meter, self._log.number, purpose)

    def builtin(self, purpose: e.Purpose = "work", sandbox: Sandbox | None = None) -> BuiltinAgent:
        """The lane's own built-in agent, a sub-agent, or a reviewer in another sandbox."""
        log = self._log
        sandbox = sandbox or self._sandbox.current
        tools = (self._open_tools if purpose == "work" else None) or self._tools(purpose, sandbox)
        return BuiltinAgent(log.journal, self._meter, log.number, purpose, sandbox, tools)

    def worker(self) -> Agent:
        """The task's agent. To have it take steps, use `working`."""
        log = self._log
        if not log.has_external_agent:
            return self.builtin()
        context = ExternalAgentContext(
            log.journal,
            self._meter,
            log.number,
            self._sandbox.current,
            self._prompts,
            lambda: self._opening.opening_messages(log.instance.started)[1],
        )
        return DirectAgent(context) if log.task.agent.login else ProxiedAgent(context)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[Agent]:
        """The task's agent, with fresh skills, and its tools open until the block ends."""
        sandbox = self._sandbox.current
        is_builtin = not self._log.has_external_agent
        tools = self._tools("work", sandbox) if is_builtin else Toolbox([])
        if self._log.folder.given(SKILLS).is_dir():
            await sandbox.put_folder(SKILLS, self._log.folder.given(SKILLS))
        try:
            await tools.open()
            self._open_tools = tools
            yield self.worker()
        finally:
            self._open_tools = None
            await tools.close()

    def allowance(self, prompt_tokens: int, purpose: e.Purpose, least: int = SHORTEST_REPLY) -> int:
        """The longest reply that the budget could pay for. Raises BudgetSpent."""
        return self._meter.allowance(prompt_tokens, purpose, self._log.number, least)

    def _tools(self, purpose: e.Purpose, sandbox: Sandbox) -> Toolbox:
        context = ToolContext(
            self._log.journal,
            self._log.number,
            purpose,
            sandbox,
            sub_agent=lambda: self.builtin("delegate"),
            sub_agent_system=lambda: self._prompts.system(
                "delegate", sandbox, workdir=sandbox.workdir
            ),
        )
        return toolbox_for(context)
