"""Finds the secrets that must never be written down, and removes them from text."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import AnyStr
from urllib.parse import quote

import msgspec

from orchestrator.settings import environment, secrets
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import unwritable

REDACTED = "[redacted]"
SHORTEST_MASKED = 8  # characters in a value of the `secrets` key
_SHORTEST_LINE = 16  # of a value with several lines; shorter ones are ordinary text
_TOKENS = re.compile(r'(?<=")[^"\s]{24,}(?=")|(?<=^Bearer )\S{12,}')


@dataclass(frozen=True)
class Redactor:
    """Replaces each secret with REDACTED, in the order given."""

    secrets: Sequence[str] = field(default=(), repr=False)

    @property
    def longest(self) -> int:
        """In bytes."""
        return max((len(secret.encode()) for secret in self.secrets), default=0)

    def around(self, data: bytes, cut: int) -> tuple[int, int]:
        """The start and end of the secrets that a cut would split. Both are `cut` if none."""
        start = end = cut
        for secret in map(str.encode, self.secrets):
            found = data.find(secret, max(cut - len(secret) + 1, 0), cut + len(secret) - 1)
            if found >= 0:
                start = min(start, found)
                end = max(end, found + len(secret))
        return start, end

    def redact(self, text: str) -> str:
        return self._replace(text, str)

    def redact_bytes(self, data: bytes) -> bytes:
        return self._replace(data, str.encode)

    def redact_unfinished(self, data: bytes) -> bytes:
        """For output that is still being printed: an end that could begin a secret is left off."""
        begun = (
            size
            for secret in map(str.encode, self.secrets)
            for size in range(1, len(secret))
            if data.endswith(secret[:size])
        )
        return self.redact_bytes(data[: self.around(data, len(data) - max(begun, default=0))[0]])

    def redact_json(self, data: bytes) -> bytes:
        """For JSON from msgspec, in which a secret's quotes and backslashes are escaped."""
        return self._replace(data, lambda text: msgspec.json.encode(text)[1:-1])

    def _replace(self, data: AnyStr, encode: Callable[[str], AnyStr]) -> AnyStr:
        for secret in self.secrets:
            data = data.replace(encode(secret), encode(REDACTED))
        return data


def secrets_of(task: Task) -> list[str]:
    """Each token in a login's file, or after a header's `Bearer`, is a secret too."""
    found = secrets(task.agent.login, *(v for model in task.models for v in model.secret_variables))
    found += [token for secret in found for token in _TOKENS.findall(secret)]
    return sorted({*found, *spellings(secret_values(task).values())}, key=_longest_first)


def secret_values(task: Task) -> dict[str, str]:
    """Those of the task's `secrets` that are set, by name."""
    names = {name for listed in task.secret_names.values() for name in listed}
    return {name: _trimmed(value) for name, value in environment().items() if name in names}


def spellings(values: Iterable[str]) -> list[str]:
    """The forms in which programs print these values, in the order in which to replace them."""
    found = {form for value in values if not unwritable(value) for form in _forms(value)}
    return sorted((form for form in found if len(form) >= SHORTEST_MASKED), key=_longest_first)


def _forms(value: str) -> Iterator[str]:
    yield from (value, json.dumps(value)[1:-1], quote(value, safe=""), *_TOKENS.findall(value))
    yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE)


def _trimmed(value: str) -> str:
    """Space around one line comes from pasting, while a key file needs its last line break."""
    return value if "\n" in value.strip() else value.strip()


def _longest_first(secret: str) -> tuple[int, str]:
    return -len(secret), secret
