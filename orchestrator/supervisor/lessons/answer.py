"""Finds the proposed lessons in a model's answer, whatever it has written around them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator.support.text import printable

_LONGEST_ANSWER = 50_000  # characters, from its end
_DECODER = json.JSONDecoder(strict=False)  # a line break may stand inside a string
_TRAILING_COMMA = re.compile(r'(?<=["\]}\d]),(?=\s*[\]}])')
_KINDS = {"fact": "fact", "method": "method", "deadend": "dead end"}


@dataclass(frozen=True)
class Proposal:
    """A lesson as the model wrote it, before any check."""

    text: str
    kind: str
    is_general: bool
    attempts: tuple[int, ...]


def proposals_in(answer: str) -> list[Proposal] | None:
    """From the last JSON list of them or, with no such list, from every object. None: no JSON."""
    values = list(_json_values(_TRAILING_COMMA.sub("", answer[-_LONGEST_ANSWER:])))
    lists = [value for value in map(_unwrapped, values) if isinstance(value, list)]
    for items in (*reversed(lists), values):
        if found := list(dict.fromkeys(filter(None, map(_proposal, items)))):
            return found
    return [] if [] in lists else None


def _json_values(text: str) -> Iterator[Any]:
    end = 0
    for opening in re.finditer(r'\[(?=\s*[{\]])|\{(?=\s*")', text):
        if opening.start() >= end:
            try:
                value, end = _DECODER.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue  # the whole objects of a list that was cut off come next
            yield value


def _unwrapped(value: Any) -> Any:
    """The list in `{"lessons": [...]}`."""
    is_wrapper = isinstance(value, dict) and len(value) == 1
    return next(iter(value.values())) if is_wrapper else value


def _proposal(item: Any) -> Proposal | None:
    fields = {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {}
    text = fields.get("text") or fields.get("lesson")
    if not (isinstance(text, str) and text.strip()):
        return None
    kind = re.sub(r"[^a-z]", "", str(fields.get("kind")).lower())
    return Proposal(
        text=" ".join(printable(text).split()),
        kind=_KINDS.get(kind, "hypothesis"),
        is_general=str(fields.get("scope")).strip().lower().startswith(("all", "every")),
        attempts=tuple(map(int, re.findall(r"\d{1,9}", str(fields.get("attempts"))))),
    )
