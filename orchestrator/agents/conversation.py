"""Keeps an agent's conversation in the journal, whoever takes its steps."""

from collections.abc import Sequence

from orchestrator.journal import events as e
from orchestrator.journal.state.thread import Thread
from orchestrator.journal.writer import Journal
from orchestrator.messages import Conversation, Message, Prompt, Reply, Result, Tool
from orchestrator.meter.meter import Meter
from orchestrator.support.templates import message


class AgentThread:
    """Keeps the thread that the instance has for `purpose`. It can talk, and runs nothing."""

    def __init__(self, journal: Journal, meter: Meter, lane: int, purpose: e.Purpose) -> None:
        self._journal = journal
        self._meter = meter
        self._lane = lane
        self._purpose = purpose

    @property
    def _tools(self) -> tuple[Tool, ...]:
        return ()

    @property
    def thread(self) -> Thread:
        instance = self._journal.state.lanes[self._lane].instance
        assert instance
        return instance.threads[self._purpose]

    def begin(self, system: str, opening: str) -> None:
        self.open_thread(system, [Prompt(opening)])

    def open_thread(self, system: str, messages: Sequence[Message], why: str | None = None) -> None:
        model = self._journal.state.task.model.name
        self._open(e.ThreadOpened(self._purpose, model, system, self._tools, (*messages,), why=why))

    def reopen_for_model(self, messages: Sequence[Message]) -> None:
        """Go on with the task's present model, and with the same system prompt and tools."""
        old = self.thread
        model = self._journal.state.task.model.name
        self._open(
            e.ThreadOpened(self._purpose, model, old.system, old.tools, (*messages,), why="model")
        )

    def adopt_conversation(self, talk: Conversation) -> None:
        opened = e.ThreadOpened(self._purpose, talk.model, talk.system, talk.tools, talk.messages)
        opened.most_tokens = talk.most_tokens
        self._open(opened)

    def branch_from(self, parent: Thread) -> None:
        """Open a copy of a thread, to ask something aside. It reads the same prompt cache."""
        opened = e.ThreadOpened(self._purpose, parent.model, parent.system, parent.tools, ())
        opened.parent = parent.number
        self._open(opened)

    def _open(self, opened: e.ThreadOpened) -> Thread:
        return self._journal.open_thread(opened, self._lane)

    def tell(self, why: e.PromptKind, text: str) -> None:
        self.close_calls()
        self._record(e.Prompted(why, text))

    async def answer(self, purpose: e.Purpose) -> Reply:
        return await self._meter.request(self.thread, purpose)

    def close_calls(self, why: str | None = None) -> None:
        """Answer the calls that are still open. `why` is a block of prompts/tools/calls.j2."""
        for call in list(self.thread.unanswered.values()):
            if why or call.id in self.thread.started:
                text = message("tools/calls", why or "outcome_unknown")
            else:
                text = call.problem or message("tools/calls", "not_run")
            self._record(e.CallAnswered(Result(call.id, text, failed=True)))

    def _record(self, event: e.Event) -> None:
        event.lane = self._lane
        event.thread = self.thread.number
        self._journal.append(event)
