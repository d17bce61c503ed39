"""What the provider records of a request, in no format."""

import threading
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Bill:
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0  # already inside `cache_write`
    thinking: int = 0  # already inside `output`

    @property
    def context(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def tokens(self) -> int:
        return self.context + self.output

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(**{name: count + getattr(other, name) for name, count in vars(self).items()})


@dataclass
class Seen:
    api: str
    raw: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)  # names in lower case
    time: float  # by the provider's clock
    body: dict[str, Any] = field(default_factory=dict, repr=False)
    system: str = field(default="", repr=False)
    tools: list[str] = field(default_factory=list)
    first: str = field(default="", repr=False)  # the first user message
    last: str = ""  # all text after the last assistant turn, results included
    turn: int = 0  # assistant turns so far
    results: list[str] = field(default_factory=list, repr=False)
    usage: Bill = field(default_factory=Bill)  # a script sees the input side; zero after an error
    path: str = ""
    abandoned: threading.Event = field(default_factory=threading.Event, repr=False)

    def read(self, entries: list[tuple[str, str]]) -> None:
        """Fill in the conversation from (role, text) pairs; a role is user, tool or assistant."""
        since: list[str] = []
        for role, text in entries:
            if role == "assistant":
                self.turn += 1
                since = []
            else:
                since.append(text)
        self.last = "\n".join(since)
        self.first = next((text for role, text in entries if role == "user"), "")
        self.results = [text for role, text in entries if role == "tool"]


def tokens(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // 4)
