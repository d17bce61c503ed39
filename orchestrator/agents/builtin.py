"""The built-in agent: ask the model, run its calls, journal both."""

from collections.abc import Sequence

from orchestrator.agents.base import Oversight
from orchestrator.agents.tools import Answer, Toolbox
from orchestrator.journal import events as e
from orchestrator.journal.threads import Thread
from orchestrator.journal.writing import Journal
from orchestrator.meter.meter import Meter
from orchestrator.records import Call, Conversation, Message, Prompt, Reply, Result
from orchestrator.waiting import unless

_UNKNOWN = (
    "The supervisor was interrupted while this call was under way. It may have run in full, in "
    "part or not at all; it has been stopped and its output is lost. Check before you repeat it."
)
_NOT_RUN = "Not run: the session ended first."


class BuiltinAgent:
    """Works on the thread that its instance has for `purpose`. Without a toolbox it only talks."""

    def __init__(
        self,
        journal: Journal,
        meter: Meter,
        lane: int,
        purpose: e.Purpose,
        toolbox: Toolbox | None = None,
    ) -> None:
        self._journal, self._meter, self._lane = journal, meter, lane
        self._purpose, self._toolbox = purpose, toolbox

    @property
    def thread(self) -> Thread:
        instance = self._journal.state.lanes[self._lane].instance
        assert instance
        return instance.threads[self._purpose]

    def begin(self, system: str, opening: str) -> None:
        self.open_thread(system, [Prompt(opening)])

    def open_thread(self, system: str, messages: Sequence[Message], why: str | None = None) -> None:
        model = self._journal.state.task.model.name
        tools = self._toolbox.tools if self._toolbox else ()
        self._open(e.ThreadOpened(self._purpose, model, system, tools, (*messages,), why=why))

    def take_over(self, talk: Conversation) -> None:
        opened = e.ThreadOpened(self._purpose, talk.model, talk.system, talk.tools, talk.messages)
        opened.most_tokens = talk.most_tokens
        self._open(opened)

    def branch_from(self, parent: Thread) -> None:
        """Open a copy of a thread, to ask something aside. It reads the same prompt cache."""
        opened = e.ThreadOpened(self._purpose, parent.model, parent.system, parent.tools, ())
        opened.parent = parent.number
        self._open(opened)

    def _open(self, opened: e.ThreadOpened) -> None:
        opened.lane, opened.thread = self._lane, self._journal.state.threads_opened + 1
        self._journal.append(opened)

    def tell(self, why: e.PromptKind, text: str) -> None:
        self.close_calls()
        self._record(e.Prompted(why, text))

    async def answer(self, purpose: e.Purpose) -> Reply:
        return await self._meter.request(self.thread, purpose)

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

    def close_calls(self, why: str | None = None) -> None:
        for call in list(self.thread.unanswered.values()):
            text = _UNKNOWN if call.id in self.thread.started else call.problem or _NOT_RUN
            self._record_answer(call, Answer(why or text, failed=True))

    async def _run(self, call: Call, oversight: Oversight) -> Answer:
        assert self._toolbox
        if problem := call.problem or self._toolbox.problem_with(call):
            return Answer(problem, failed=True)
        gadget = self._toolbox.gadgets[call.name]
        if call.id in self.thread.started and not gadget.resumable:
            return Answer(_UNKNOWN, failed=True)
        await unless(oversight.cutoff, self._toolbox.shell.ready())
        self._record(e.CallStarted(call.id))
        return await gadget.use(call, gadget.parse(call), oversight)

    def _record_answer(self, call: Call, answer: Answer, footer: str = "") -> None:
        result = Result(call.id, f"{answer.text}\n{footer}".rstrip(), answer.failed)
        self._record(e.CallAnswered(result, answer.exit_code, round(answer.seconds, 3)))

    def _record(self, event: e.Event) -> None:
        event.lane, event.thread = self._lane, self.thread.number
        self._journal.append(event)
