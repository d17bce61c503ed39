"""An external agent's latest request in its provider's own format, stored as differences."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from typing import Any

import msgspec

from orchestrator.journal import events as e

Item = msgspec.Raw
"""One entry of a history. It stays JSON text, which is quick to compare and to send."""


def decoded(item: Item) -> dict[str, Any]:
    value: dict[str, Any] = msgspec.json.decode(item)
    return value


def encoded(value: dict[str, Any]) -> Item:
    return Item(msgspec.json.encode(value))


def shared(
    earlier: Sequence[Item], later: Sequence[Item], meaning: Callable[[Item], object] = decoded
) -> int:
    """How many items the two begin with that have the same meaning."""
    for number in compress(count(), map(operator.ne, earlier, later)):
        if meaning(earlier[number]) != meaning(later[number]):
            return number
    return min(len(earlier), len(later))


@dataclass(frozen=True)
class RawRequest:
    """An external agent's request, in its provider's own format."""

    path: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # the body, less its history
    items: list[Item] = field(default_factory=list)  # the history

    def difference(self, later: "RawRequest") -> e.Relayed:
        kept = shared(self.items, later.items)
        return e.Relayed(
            path=later.path,
            headers=None if later.headers == self.headers else later.headers,
            settings={k: v for k, v in later.settings.items() if self.settings.get(k, ...) != v},
            unset=tuple(key for key in self.settings if key not in later.settings),
            kept=kept,
            items=[*map(decoded, later.items[kept:])],
        )

    def after(self, change: e.Relayed) -> "RawRequest":
        settings = {key: value for key, value in self.settings.items() if key not in change.unset}
        return RawRequest(
            change.path,
            self.headers if change.headers is None else change.headers,
            settings | change.settings,
            [*self.items[: change.kept], *map(encoded, change.items)],
        )
