"""The built-in agent: ask the model, run its calls, journal both."""

from orchestrator.agents.base import Oversight
from orchestrator.agents.keeper import OUTCOME_UNKNOWN, ThreadKeeper
from orchestrator.agents.tools import Answer, Toolbox
from orchestrator.journal import events as e
from orchestrator.journal.writing import Journal
from orchestrator.meter.meter import Meter
from orchestrator.records import Call, Result
from orchestrator.waiting import unless


class BuiltinAgent(ThreadKeeper):
    def __init__(
        self, journal: Journal, meter: Meter, lane: int, purpose: e.Purpose, toolbox: Toolbox
    ) -> None:
        super().__init__(journal, meter, lane, purpose, toolbox.tools)
        self._toolbox = toolbox

    async def step(self, oversight: Oversight) -> None:
        thread = self.thread
        if not thread.unanswered:
            await unless(oversight.cutoff, self.answer(self._purpose))
        for call in list(thread.unanswered.values()):
            answer = await self._run(call, oversight)
            footer = oversight.footer() if len(thread.unanswered) == 1 else ""
            self._record_answer(call, answer, footer)
            if answer.cut_off:
                return

    async def aclose(self) -> None:
        """Nothing runs between two steps."""

    async def _run(self, call: Call, oversight: Oversight) -> Answer:
        if problem := call.problem or self._toolbox.problem_with(call):
            return Answer(problem, failed=True)
        handler = self._toolbox.handlers[call.name]
        if call.id in self.thread.started and not handler.resumable:
            return Answer(OUTCOME_UNKNOWN, failed=True)
        await unless(oversight.cutoff, self._toolbox.shell.ready())
        self._record(e.CallStarted(call.id))
        return await handler.use(call, handler.parse(call), oversight)

    def _record_answer(self, call: Call, answer: Answer, footer: str = "") -> None:
        result = Result(call.id, f"{answer.text}\n{footer}".rstrip(), answer.failed)
        self._record(e.CallAnswered(result, answer.exit_code, round(answer.seconds, 3)))
