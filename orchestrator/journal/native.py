"""An outside agent's latest request in its provider's own format, stored as differences."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.journal import events as e


@dataclass(frozen=True)
class Native:
    path: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # the body, less its history
    items: list[Any] = field(default_factory=list)  # the history

    def difference(self, later: "Native") -> e.Relayed:
        pairs = enumerate(zip(self.items, later.items, strict=False))
        kept = next((n for n, (a, b) in pairs if a != b), min(len(self.items), len(later.items)))
        return e.Relayed(
            path=later.path,
            headers=None if later.headers == self.headers else later.headers,
            settings={k: v for k, v in later.settings.items() if self.settings.get(k, ...) != v},
            unset=tuple(key for key in self.settings if key not in later.settings),
            kept=kept,
            items=later.items[kept:],
        )

    def after(self, change: e.Relayed) -> "Native":
        settings = {key: value for key, value in self.settings.items() if key not in change.unset}
        return Native(
            change.path,
            self.headers if change.headers is None else change.headers,
            settings | change.settings,
            self.items[: change.kept] + change.items,
        )
