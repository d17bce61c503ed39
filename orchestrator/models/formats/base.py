"""What a wire format must do, and the helpers that formats share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.journal.state.raw_request import Item, decoded
from orchestrator.messages import Message, Prompt, Reply, Result, Stop
from orchestrator.models.base import Clearing, ModelRequest, Progress, Ttl
from orchestrator.models.profiles import ModelProfile
from orchestrator.models.prompts import shipped_prompt
from orchestrator.models.reply import RawBlock, replayable
from orchestrator.models.wire import Json, encode
from orchestrator.task.sections.model import ModelSpec


@dataclass(frozen=True)
class RequestOptions:
    """What is the same in every request to one model."""

    spec: ModelSpec
    profile: ModelProfile
    official: bool  # the server is the vendor's own
    cache_ttl: Ttl | None
    clearing: Clearing | None


class StreamReader(ABC):
    """Gathers the events of one reply, and keeps `progress` up to date."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.stop: Stop | None = None  # None until the reply is complete
        self.aborted = ""  # the server's reason, if it gave up on the reply

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def blocks(self) -> Iterable[RawBlock]: ...


class WireFormat(ABC):
    """How one kind of request is written, and how its reply is read. It holds no state."""

    path: str
    history_key: str  # the field of the body that lists the messages
    reader: type[StreamReader]
    has_cache_marks = False  # a request says what to cache, and for how long
    can_clear = False  # a request can ask the server to clear old tool results

    def write_body(self, request: ModelRequest, options: RequestOptions) -> Json:
        """A request of our own. A format that only external agents use can do without."""
        raise NotImplementedError

    def headers(self, options: RequestOptions) -> dict[str, str]:
        """Those that a request of our own needs."""
        return {}

    @abstractmethod
    def write_items(self, messages: Sequence[Message]) -> list[Json]:
        """The messages as items of a history."""

    @abstractmethod
    def read_item(self, item: Json) -> Iterator[Prompt | Result]:
        """What an item of a history says to the model."""

    def is_reply(self, item: Json) -> bool:
        return item.get("role") == "assistant"

    @abstractmethod
    def as_events(self, whole: Json) -> Iterator[Json]:
        """A reply that was not streamed, as if it had been."""

    def error_in(self, event: Json) -> Json | None:
        """The error that an event, or a whole reply, reports."""
        is_error = event.get("type") == "error" or isinstance(event.get("error"), dict | str)
        return event if is_error else None

    @abstractmethod
    def limit_reply(self, body: Json, max_tokens: int, options: RequestOptions) -> None:
        """Edit an agent's request so that the reply is no longer, and reports its usage."""

    def encode_forwarded(self, body: Json, options: RequestOptions) -> bytes:
        """An agent's request as it is sent on."""
        return encode(body)

    def is_unrequested(self, event: Json, settings: Json) -> bool:
        """Whether an event is there only because of `limit_reply`. An agent may not expect it."""
        return False


def turns(messages: Sequence[Message]) -> Iterator[Prompt | Reply | list[Result]]:
    """The thread as every API wants it: a reply, then its results together, then any prompts.

    A prompt is never merged with its neighbours, so appending one changes no earlier message.
    """
    since_reply: list[Prompt | Result] = []
    for message in messages:
        if not isinstance(message, Reply):
            since_reply.append(message)
        elif (reply := replayable(message)).blocks:
            yield from _results_first(since_reply)
            yield reply
            since_reply = []
    yield from _results_first(since_reply)


def _results_first(messages: list[Prompt | Result]) -> Iterator[Prompt | list[Result]]:
    if results := [_not_blank(message) for message in messages if isinstance(message, Result)]:
        yield results
    yield from (m for m in messages if isinstance(m, Prompt) and m.text.strip())


def _not_blank(result: Result) -> Result:
    if result.text.strip():
        return result
    return Result(result.call, shipped_prompt("model/no_output"), result.failed)


def text_of(content: Any) -> str:
    """Every format writes content as a string, or as a list of parts."""
    if not isinstance(content, list):
        return str(content or "")
    parts = (part for part in content if isinstance(part, dict))
    return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in parts)


def lowered(asked: object, most: int) -> int:
    return min(asked, most) if isinstance(asked, int) and asked > 0 else most


def end_of(items: Sequence[Item]) -> int:
    """Where words can be added to a history. A system message must stay next to its reply."""
    end = len(items)
    while end > 1 and decoded(items[end - 1]).get("role") == "system":
        end -= 1
    return end
