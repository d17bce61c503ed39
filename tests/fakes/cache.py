"""The prompt cache: which prefixes are stored, until when, and what a request pays."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tests.fakes.seen import Bill

LIFETIMES = {"5m": 300, "1h": 3600}


@dataclass(frozen=True)
class Prefix:
    """A request up to the end of one block. One with a `ttl` ends at a breakpoint."""

    digest: str
    tokens: int
    ttl: str | None = None

    def then(self, content: Any, tokens: int, ttl: str | None = None) -> "Prefix":
        data = self.digest + json.dumps(content)
        return Prefix(hashlib.sha256(data.encode()).hexdigest(), self.tokens + tokens, ttl)


class Cache:
    def __init__(self, clock: Callable[[], float], minimum: int) -> None:
        self._clock = clock
        self._minimum = minimum
        self._entries: dict[str, tuple[float, int]] = {}  # digest: (last use, lifetime)

    def quote(self, prefixes: list[Prefix], look_back: int) -> Bill:
        hit = self._hit(prefixes, look_back)
        read = hit.tokens if hit else 0
        marks = [p for p in prefixes if p.ttl and p.tokens >= self._minimum]
        stored = max([read, *(p.tokens for p in marks)])
        for_an_hour = max([read, *(p.tokens for p in marks if p.ttl == "1h")])
        return Bill(
            input=prefixes[-1].tokens - stored,
            cache_read=read,
            cache_write=stored - read,
            cache_write_1h=for_an_hour - read,
        )

    def store(self, prefixes: list[Prefix], look_back: int) -> None:
        now = self._clock()
        if hit := self._hit(prefixes, look_back):
            self._entries[hit.digest] = (now, self._entries[hit.digest][1])
        for prefix in prefixes:
            if prefix.ttl and prefix.tokens >= self._minimum:
                self._entries[prefix.digest] = (now, LIFETIMES[prefix.ttl])

    def _hit(self, prefixes: list[Prefix], look_back: int) -> Prefix | None:
        """The longest live prefix in reach of a breakpoint, which is itself the first one tried."""
        now, reach = self._clock(), 0
        for prefix in reversed(prefixes):
            reach = look_back if prefix.ttl else reach - 1
            entry = self._entries.get(prefix.digest)
            if reach > 0 and entry and now - entry[0] < entry[1]:
                return prefix
        return None
