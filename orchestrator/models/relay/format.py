"""What must be known of a wire format, to relay it."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from orchestrator.journal.state.raw_request import Item, decoded
from orchestrator.messages import Message, Prompt, Result
from orchestrator.models.base import Progress
from orchestrator.models.draft import StreamReader
from orchestrator.models.wire import Json


class Format(Protocol):
    history: str  # the key of the body that holds it

    def reader(self, progress: Progress) -> StreamReader: ...

    def as_events(self, whole: Json) -> Iterator[Json]:
        """A reply that was not streamed, as if it had been."""

    def is_reply(self, item: Json) -> bool: ...

    def heard(self, item: Json) -> Iterator[Prompt | Result]:
        """What an item of the history says to the model."""

    def items(self, messages: Sequence[Message]) -> list[Json]: ...

    def limit(self, body: Json, max_tokens: int, official: bool) -> None:
        """See to it that the reply is no longer than this, and that its usage is reported."""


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
