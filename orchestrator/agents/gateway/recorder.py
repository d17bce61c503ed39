"""Journals an external agent's requests as the threads, results and prompts of any other agent."""

from collections.abc import Callable, Sequence

from orchestrator.agents.gateway import history, token_bound
from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState
from orchestrator.journal.state.raw_request import RawRequest, decoded
from orchestrator.journal.state.thread import Thread
from orchestrator.journal.writer import Journal
from orchestrator.messages import Prompt, Reply, Result
from orchestrator.models.formats import format_at
from orchestrator.models.wire import encode
from orchestrator.support.templates import message
from orchestrator.support.text import clip

_OPENING = 20_000  # bytes of a new thread's first words that reports and digests get


class Recorder:
    """Turns the requests of one lane's agent into events."""

    def __init__(self, journal: Journal, lane: int, rules: Callable[[], str]) -> None:
        self._journal = journal
        self._lane = lane
        self._rules = rules

    @property
    def instance(self) -> InstanceState:
        instance = self._journal.state.lanes[self._lane].instance
        assert instance
        return instance

    def follow_main(self, request: RawRequest, is_first: bool) -> None:
        """`is_first`: the agent was just started, with all that we had to tell it as its prompt."""
        thread = self.instance.thread
        if thread.native and thread.replies and not history.continues(thread.native, request):
            self.answer_calls(thread, request)
            self.open("work", request, "restarted" if is_first else "compacted")
        else:
            self.follow(thread, request, quietly=is_first)

    def open(self, purpose: e.Purpose, request: RawRequest, why: str | None = None) -> Thread:
        state = self._journal.state
        is_main = purpose == "work"
        said = (m.text for m in _inputs(request, 0) if isinstance(m, Prompt))
        first = Prompt(clip("\n\n".join(said), _OPENING))
        system = self.instance.thread.system if is_main else ""
        opened = e.ThreadOpened(purpose, state.task.model.name, system, (), (first,), why=why)
        opened.side = not is_main
        change = _difference(RawRequest(), request)
        main = self.instance.thread
        # A request for a summary repeats the main thread, whose tokens have been counted;
        # unless the provider clears that thread first, and counts only what is left.
        if main.native and not is_main and not _clears(main.native):
            beyond = _difference(main.native, request).added
            if main.most_tokens + beyond < change.added:
                opened.most_tokens = main.most_tokens
                change.added = beyond
        thread = self._journal.open_thread(opened, self._lane)
        self.record(thread, change)
        if is_main and self.instance.corrections:  # its system prompt is still the first one
            self.record(thread, e.Prompted("rules", "\n\n".join(self.instance.corrections)))
        if state.rules and (is_main or history.has_tools(request)):
            sent = encode([request.settings, request.items])
            if not all(encode(rule)[1:-1] in sent for rule in state.rules):
                self.record(thread, e.Prompted("rules", self._rules()))
        return thread

    def follow(self, thread: Thread, request: RawRequest, quietly: bool = False) -> None:
        self.answer_calls(thread, request)
        if not quietly:
            since = history.last_reply(request) + 1
            before = thread.native or RawRequest()
            since += history.shared(before.items[since:], request.items[since:])
            news = _inputs(request, since)
            text = "\n\n".join(m.text for m in news if isinstance(m, Prompt))
            if text or thread.last_reply:  # or the thread would look idle
                self.record(thread, e.Prompted("agent", text))
        self._store(thread, request)

    def answer_calls(self, thread: Thread, request: RawRequest) -> None:
        if not thread.unanswered:
            return
        since = history.last_reply(thread.native) + 1 if thread.native else 0
        news = _inputs(request, since if since < len(request.items) else 0)
        results = {message.call: message for message in news if isinstance(message, Result)}
        for call in list(thread.unanswered):
            result = results.get(call) or Result(call, message("tools/calls", "no_result"), True)
            self.record(thread, e.CallAnswered(result))

    def splice_untold(self, thread: Thread) -> None:
        """Make what the thread was told since the agent's request a part of that request."""
        if thread.native and thread.untold:
            splice = history.splice(thread.native, thread.untold)
            splice.lane = self._lane
            self._store(thread, history.spliced(thread.native, [self._journal.append(splice)]))

    def record(self, thread: Thread, event: e.Event) -> None:
        event.lane = self._lane
        event.thread = thread.number
        self._journal.append(event)

    def _store(self, thread: Thread, request: RawRequest) -> None:
        change = _difference(thread.native or RawRequest(), request, thread.counted_reply)
        self.record(thread, change)


def _difference(before: RawRequest, request: RawRequest, counted: Reply | None = None) -> e.Relayed:
    """`counted` is a reply whose tokens the provider has already counted."""
    change = before.difference(request)
    same = change.kept + history.shared(before.items[change.kept :], request.items[change.kept :])
    added = request.items[same:]
    dropped = before.items[same:]
    change.added = len(encode(change.settings)) + token_bound.weight(added)
    change.added -= token_bound.echoed(counted, added) if counted else 0
    change.dropped = token_bound.weight(dropped)
    return change


def _clears(request: RawRequest) -> bool:
    return b"clear_tool_uses" in encode(request.settings.get("context_management"))


def _inputs(request: RawRequest, since: int) -> Sequence[Prompt | Result]:
    read_item = format_at(request.path).read_item
    return [message for item in request.items[since:] for message in read_item(decoded(item))]
