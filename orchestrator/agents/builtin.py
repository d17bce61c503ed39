"""The built-in agent: ask the model, run its calls, journal both."""

from orchestrator.agents.base import StepControl
from orchestrator.agents.conversation import AgentThread
from orchestrator.agents.tools.base import Toolbox, ToolOutput
from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from orchestrator.messages import Call, Result, Tool
from orchestrator.meter.meter import Meter
from orchestrator.sandbox.base import Sandbox
from orchestrator.support.aio import run_until
from orchestrator.support.templates import message


class BuiltinAgent(AgentThread):
    """A model with a toolbox. It is the main agent, a sub-agent or a reviewer."""

    def __init__(
        self,
        journal: Journal,
        meter: Meter,
        lane: int,
        purpose: e.Purpose,
        sandbox: Sandbox,
        toolbox: Toolbox,
    ) -> None:
        super().__init__(journal, meter, lane, purpose)
        self._sandbox = sandbox
        self._toolbox = toolbox

    @property
    def _tools(self) -> tuple[Tool, ...]:
        return self._toolbox.tools

    async def step(self, control: StepControl) -> None:
        thread = self.thread
        if not thread.unanswered:
            await run_until(control.cutoff, self.answer(self._purpose))
        for call in list(thread.unanswered.values()):
            output = await self._run(call, control)
            footer = control.footer() if len(thread.unanswered) == 1 else ""
            text = f"{output.text}\n{footer}".rstrip()
            result = Result(call.id, text, output.failed, output.images)
            self._record(e.CallAnswered(result, output.exit_code, round(output.seconds, 3)))
            if output.cut_off:
                return

    async def aclose(self) -> None:
        """Nothing runs between two steps."""

    async def _run(self, call: Call, control: StepControl) -> ToolOutput:
        if call.problem:
            return ToolOutput(call.problem, failed=True)
        if (toolset := self._toolbox.find(call.name)) is None:
            names = [tool.name for tool in self._tools]
            text = message("tools/calls", "no_such_tool", name=repr(call.name), tools=names)
            return ToolOutput(text, failed=True)
        if problem := toolset.problem_with(call):
            return ToolOutput(problem, failed=True)
        if call.id in self.thread.started and not toolset.resumable:
            return ToolOutput(message("tools/calls", "outcome_unknown"), failed=True)
        await run_until(control.cutoff, self._sandbox.ready())
        self._record(e.CallStarted(call.id))
        return await toolset.call(call, control)
