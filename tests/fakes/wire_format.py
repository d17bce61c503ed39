"""What the server needs from one wire format. A further API is one more Format."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from tests.fakes.answers import HttpError, Turn
from tests.fakes.cache import Prefix
from tests.fakes.seen import Bill, Seen

Json = dict[str, Any]


class Refused(Exception):
    """What the real API would not serve. A bare message marks what no sound client ever sends."""

    def __init__(self, error: HttpError | str) -> None:
        self.malformed = isinstance(error, str)
        self.error = HttpError(400, error) if isinstance(error, str) else error


@dataclass(frozen=True)
class Reading:
    """A request that passed every check."""

    prefixes: list[Prefix]
    max_tokens: int


class Format(Protocol):
    api: str
    path: str
    look_back: int
    bills_cache_writes: bool

    def bad_key(self) -> HttpError: ...

    def unknown_model(self, name: str) -> HttpError: ...

    def error_body(self, error: HttpError) -> Json: ...

    def read(self, seen: Seen, window: int) -> Reading:
        """Check the request and describe it in `seen`. Raises Refused."""

    def frame(self, event: Json) -> str: ...

    def opening(self, seen: Seen) -> Json: ...

    def content(self, seen: Seen, reading: Reading, turn: Turn) -> Iterator[Json]: ...

    def closing(self, seen: Seen, turn: Turn, bill: Bill) -> Iterator[str]: ...


def fragments(text: str) -> list[str]:
    """Text as a stream delivers it: in more than one part, so that a client has to join them."""
    middle = len(text) // 2
    return [part for part in (text[:middle], text[middle:]) if part]


def seal(*parts: str) -> str:
    """A signature with no secret and no state, so it holds for the next Provider too."""
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part["type"] == "text")
    return content or ""
