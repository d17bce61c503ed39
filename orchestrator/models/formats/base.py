"""What a wire format must do, and the helpers that formats share."""

import base64
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeGuard

from orchestrator.journal.state.raw_request import Item, decoded
from orchestrator.messages import Image, Message, Prompt, Reply, Result, Stop
from orchestrator.models.base import Clearing, ModelRequest, Progress, Refusal, Ttl
from orchestrator.models.profiles import ModelProfile
from orchestrator.models.reply import RawBlock, replayable, unique_id
from orchestrator.models.wire import Json, encode, well_formed
from orchestrator.support import templates
from orchestrator.support.text import one_line
from orchestrator.task.sections.model import ApiFamily, ModelSpec

_CACHE_MARK = re.compile(rb'"cache_control":\{[^{}]*"ephemeral"[^{}]*\}')


@dataclass(frozen=True)
class RequestOptions:
    """What is the same in every request to one model."""

    spec: ModelSpec  # as it is sent
    profile: ModelProfile
    at_openai: bool  # the server is OpenAI's own, or Azure's
    on_cloud: bool  # it is Bedrock or Vertex
    cache_ttl: Ttl | None
    clearing: Clearing | None


class StreamReader(ABC):
    """Gathers the events of one reply, and keeps `progress` up to date.

    An external agent reads the same events. Where it would otherwise disagree with the journal, a
    reader corrects the event in place, and sets `edited`.
    """

    def __init__(self, progress: Progress, taken_ids: set[str] | None = None) -> None:
        """`taken_ids` are those of the calls in the thread so far."""
        self.progress = progress
        self.stop: Stop | None = None  # None until the reply is complete
        self.is_stop_guessed = False  # the server gave no reason
        self.aborted = ""  # the server's reason, if it gave up on the reply
        self.refusal: Refusal | None = None
        self.edited = False
        self._taken_ids = taken_ids or set()
        self._ids: dict[object, str] = {}

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def blocks(self) -> Iterable[RawBlock]: ...

    def recover(self, event: Json) -> bool:
        """Whether an error only tells how the reply ended. If so, it is made an ordinary event."""
        return False

    def closing_event(self) -> Json | None:
        """At `[DONE]`: the event that would have completed the reply, if the server left it out."""
        return None

    def _settle_id(self, holder: Json, key: str, call: object) -> str:
        """Replace an id that is missing or repeated, alike in every event about this `call`."""
        if call not in self._ids:
            self._ids[call] = unique_id(well_formed(str(holder.get(key) or "")), self._taken_ids)
        if holder.get(key) != self._ids[call]:
            holder[key] = self._ids[call]
            self.edited = True
        return self._ids[call]

    def _take_bill(self, usage: Any) -> None:
        """With a key of the user's own, a router's `cost` is only its fee."""
        if not (isinstance(usage, dict) and _is_amount(cost := usage.get("cost"))):
            return
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        if not usage.get("is_byok"):
            self.progress.billed = cost
        elif _is_amount(upstream):
            self.progress.billed = cost + upstream

    def _explain_refusal(self, category: object, explanation: object) -> None:
        said = [one_line(well_formed(str(part or "")), 500) for part in (category, explanation)]
        self.refusal = Refusal(said[0] or None, said[1] or None)


def _is_amount(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float) and 0 <= value < math.inf


class WireFormat(ABC):
    """How one kind of request is written, and how its reply is read. It holds no state."""

    path: str
    family: ApiFamily
    history_key: str  # the field of the body that lists the messages
    reader: type[StreamReader]
    can_clear = False  # a request can ask the server to clear old tool results
    agents_headers: Mapping[str, str] = {}  # for an external agent that sends none of its own

    def marks_cache(self, profile: ModelProfile) -> bool:
        """Whether a request has to say what to cache, and for how long."""
        return False

    @abstractmethod
    def write_body(self, request: ModelRequest, options: RequestOptions) -> Json:
        """A request of our own."""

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

    def adapt(self, body: Json, request: ModelRequest, options: RequestOptions) -> None:  # noqa: B027
        """Edit an agent's request so that this model takes it."""

    def encode_forwarded(self, body: Json, options: RequestOptions) -> bytes:
        """An agent's request as it is sent on."""
        return encode(body)

    def frame(self, event: Json) -> bytes:
        """An event as a server would stream it."""
        name = f"event: {event['type']}\n" if "type" in event else ""
        return b"%bdata: %b\n\n" % (name.encode(), encode(event))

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
    return Result(
        result.call, templates.message("model", "no_output"), result.failed, result.images
    )


def cache_mark(ttl: Ttl) -> Json:
    return {"type": "ephemeral", "ttl": ttl}


def with_lifetime(content: bytes, ttl: Ttl | None) -> bytes | None:
    """An agent's request with the task's lifetime in its cache marks, or None if it has no mark.

    The price of a cache write depends on its lifetime.
    """
    first = content.find(b"cache_control")
    if first < 0 or not _CACHE_MARK.search(content, first - 1):
        return None
    mark = b'"cache_control":' + encode(ttl and cache_mark(ttl))
    view = memoryview(content)  # a long history is searched and copied only once
    return b"".join((view[: first - 1], _CACHE_MARK.sub(mark, view[first - 1 :])))


def attachments(fields: Json, *ours: str) -> Json:
    """What a provider put beside the fields that we read."""
    return {key: value for key, value in fields.items() if key not in ours and value is not None}


@lru_cache(maxsize=128)  # every request of a thread repeats its pictures
def base64_of(folder: Path, image: Image) -> str:
    return base64.b64encode((folder / image.file).read_bytes()).decode()


def data_url(folder: Path, image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(folder, image)}"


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
