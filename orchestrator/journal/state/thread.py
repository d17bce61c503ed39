"""One append-only conversation, as its events tell it."""

import re
from collections import Counter
from collections.abc import Sequence

import msgspec

from orchestrator.journal import events as e
from orchestrator.journal.state.raw_request import RawRequest
from orchestrator.messages import (
    Call,
    Conversation,
    Image,
    Message,
    Prompt,
    Reply,
    Result,
    Thinking,
)

_FRAMING = 600  # tokens that a provider may add to explain the tools
_TURN_FRAMING = 100  # tokens that it may add around the next turn
_IMAGE = 4800  # a bound on the tokens of a scaled picture; a third of it is usual
BYTES_PER_TOKEN = 3  # a cautious guess for code and logs
BARE = "refused"  # why a thread was opened with no summary: one with it was not taken
_FOOTER = re.compile(r"(?:\n\[[^\n\]]*(?:left in this session|This session ends soon)[^\n\]]*\])+$")


def _bytes(value: object) -> int:
    return len(msgspec.json.encode(value))


class Thread:
    """One conversation with a model: its system prompt, tools, messages and size."""

    def __init__(self, opened: e.ThreadOpened, parent: "Thread | None" = None) -> None:
        assert opened.thread is not None
        self.number = opened.thread
        self.lane = opened.lane
        self.purpose = opened.purpose
        self.model = opened.model
        self.system = opened.system
        self.tools = opened.tools
        self.messages: list[Message] = []
        self.unanswered: dict[str, Call] = {}
        self.started: set[str] = set()  # unanswered calls that may have run
        self.prompts: Counter[str] = Counter()
        self.replies = 0
        self.first_request = 0  # a bound on its size
        self.context = 0  # the size of the latest request
        self._counted = _FRAMING  # tokens that the provider has counted
        self._uncounted = _bytes((self.system, self.tools))  # bytes added since
        self._work_ends: int | None = None  # where the first request for a note is
        self.parent = opened.parent
        self.why = opened.why
        self.native: RawRequest | None = None  # an external agent's latest request
        self.is_rewritten = False  # that agent has changed a part of the history that it had sent
        self._relayed = 0  # how many of the messages that request holds
        self._uncounted_native = self._dropped = 0
        self.counted_reply: Reply | None = None  # one that is in no request yet
        self.refused_images = False
        self._accepted = 0  # how many of the messages the provider has answered
        if parent:
            self._accepted = parent._accepted
            self.native = parent.native
            self.is_rewritten = parent.is_rewritten
            self._relayed = parent._relayed
            self.messages = [*parent.messages]
            self.unanswered = {**parent.unanswered}
            self._counted = parent._counted
            self._uncounted = parent._uncounted
        for message in opened.messages:
            self._add(message)
        if opened.most_tokens:
            self._counted = opened.most_tokens
            self._uncounted = 0
        self.began_at = self.likely_tokens

    def as_it_stood(self) -> Conversation:
        """The conversation before any request for a note."""
        messages = tuple(self.messages[: self._work_ends])
        return Conversation(self.model, self.system, self.tools, messages, self.most_tokens)

    @property
    def unsent(self) -> list[Message]:
        """The messages that an external agent's latest request does not hold."""
        return self.messages[self._relayed :]

    @property
    def has_new_images(self) -> bool:
        """Whether it holds pictures that the provider has yet to accept."""
        return bool(images_in(self.messages[self._accepted :]))

    @property
    def untold(self) -> str:
        """What an external agent has yet to hear from the supervisor."""
        unsent = self.unsent
        since = (turns_of(unsent) or [unsent])[-1]
        return "\n\n".join(message.text for message in since if isinstance(message, Prompt))

    @property
    def likely_tokens(self) -> int:
        """A fair guess at the size of the next request."""
        return self._counted + max(self._uncounted - self._dropped, 0) // BYTES_PER_TOKEN

    @property
    def most_tokens(self) -> int:
        """A bound on the size of the next request: no token is shorter than a byte."""
        return self._counted + self._uncounted

    @property
    def is_fresh(self) -> bool:
        """Whether it holds nothing of earlier work, not even a summary."""
        return self.why in (None, BARE) and all(isinstance(m, Prompt) for m in self.messages)

    @property
    def last_reply(self) -> Reply | None:
        """The model's reply, if nothing has been said since."""
        last = self.messages[-1]
        return last if isinstance(last, Reply) else None

    def apply(self, event: e.Event) -> None:
        match event:
            case e.Prompted():
                if event.why == "note" and self._work_ends is None:
                    self._work_ends = len(self.messages)
                self.prompts[event.why] += 1
                self._add(Prompt(event.text))
            case e.Requested():
                self.first_request = self.first_request or event.input
            case e.Replied():
                self._add(event.reply)
                self._accepted = len(self.messages)
                self.replies += 1
                self.context = event.usage.context
                if not event.estimated:
                    self._counted = event.usage.tokens
                    self._uncounted = _TURN_FRAMING
                    self._uncounted_native = self._dropped = 0
                    self.counted_reply = event.reply
            case e.Relayed():
                self.native = (self.native or RawRequest()).after(event)
                self._relayed = len(self.messages)
                self.counted_reply = None
                self._uncounted = self._uncounted_native = self._uncounted_native + event.added
                self._dropped += event.dropped
                self.is_rewritten |= bool(event.dropped)
            case e.ImagesRefused():  # no reply rests on these results, so they may still change
                self.refused_images = True
                new = self.messages[self._accepted :]
                self.messages[self._accepted :] = [_without_images(m, event.text) for m in new]
            case e.CallStarted():
                self.started.add(event.call)
            case e.CallAnswered():
                self._add(event.result)

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self._uncounted += _bytes(message) + _IMAGE * len(images_in([message]))
        if isinstance(message, Reply):
            self.unanswered = {call.id: call for call in message.calls}
        elif isinstance(message, Result):
            del self.unanswered[message.call]
            self.started.discard(message.call)


def turns_of(messages: Sequence[Message]) -> list[list[Message]]:
    """Each reply with all that follows it. The opening is in no turn."""
    turns: list[list[Message]] = []
    for message in messages:
        if isinstance(message, Reply):
            turns.append([])
        if turns:
            turns[-1].append(message)
    return turns


def images_in(messages: Sequence[Message]) -> list[Image]:
    return [image for m in messages if isinstance(m, Result) for image in m.images]


def _without_images(message: Message, text: str) -> Message:
    if isinstance(message, Result) and message.images:
        return Result(message.call, f"{text}\n{message.text}", failed=True)
    return message


def without_footer(result: str) -> str:
    """A call's result, less the supervisor's lines about what is left of the session."""
    return _FOOTER.sub("", result)


def without_thinking(message: Message, only_signed: bool = False) -> Message:
    """Thinking and attachments are bound to their model; signed thinking also to its history."""
    if not isinstance(message, Reply):
        return message
    if only_signed:
        kept = (b for b in message.blocks if not (isinstance(b, Thinking) and b.is_signed))
        return Reply((*kept,), message.stop, message.origin)
    said = (block for block in message.blocks if not isinstance(block, Thinking))
    return Reply((*(msgspec.structs.replace(block, attached={}) for block in said),), message.stop)
