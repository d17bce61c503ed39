"""The built-in agent: ask the model, run its calls, journal both."""

from orchestrator.agents.base import StepControl
from orchestrator.agents.conversation import OUTCOME_UNKNOWN, AgentThread
from orchestrator.agents.tools.shell import Toolbox, ToolOutput
from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from orchestrator.messages import Call, Result
from orchestrator.meter.meter import Meter
from orchestrator.support.aio import run_until


class BuiltinAgent(AgentThread):
    def __init__(
        self, journal: Journal, meter: Meter, lane: int, purpose: e.Purpose, toolbox: Toolbox
    ) -> None:
        super().__init__(journal, meter, lane, purpose, toolbox.tools)
        self._toolbox = toolbox

    async def step(self, control: StepControl) -> None:
        thread = self.thread
        if not thread.unanswered:
            await run_until(control.cutoff, self.answer(self._purpose))
        for call in list(thread.unanswered.values()):
            answer = await self._run(call, control)
            footer = control.footer() if len(thread.unanswered) == 1 else ""
            self._record_answer(call, answer, footer)
            if answer.cut_off:
                return

    async def aclose(self) -> None:
        """Nothing runs between two steps."""

    async def _run(self, call: Call, control: StepControl) -> ToolOutput:
        if problem := call.problem or self._toolbox.problem_with(call):
            return ToolOutput(problem, failed=True)
        handler = self._toolbox.handlers[call.name]
        if call.id in self.thread.started and not handler.resumable:
            return ToolOutput(OUTCOME_UNKNOWN, failed=True)
        await run_until(control.cutoff, self._toolbox.shell.ready())
        self._record(e.CallStarted(call.id))
        return await handler.use(call, handler.parse(call), control)

    def _record_answer(self, call: Call, answer: ToolOutput, footer: str = "") -> None:
        result = Result(call.id, f"{answer.text}\n{footer}".rstrip(), answer.failed)
        self._record(e.CallAnswered(result, answer.exit_code, round(answer.seconds, 3)))
