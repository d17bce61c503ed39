"""Finds the secrets that must never be written down, and removes them from text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import AnyStr

import msgspec

from orchestrator.settings import secrets
from orchestrator.task.schema import Task

REDACTED = "[redacted]"
_TOKENS = re.compile(r'(?<=")[^"\s]{24,}(?=")|(?<=^Bearer )\S{12,}')


@dataclass(frozen=True)
class Redactor:
    """Replaces each secret with REDACTED, in the order given."""

    secrets: Sequence[str]

    def redact(self, text: str) -> str:
        return self._replace(text, str)

    def redact_bytes(self, data: bytes) -> bytes:
        return self._replace(data, str.encode)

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
    return found + [token for secret in found for token in _TOKENS.findall(secret)]
