"""Compares the histories that requests carry, and adds our words to them. Pure functions."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from orchestrator.journal import events as e
from orchestrator.journal.state import raw_request
from orchestrator.journal.state.raw_request import Item, RawRequest, decoded, encoded
from orchestrator.messages import Prompt
from orchestrator.models.formats import format_at
from orchestrator.models.formats.base import end_of, text_of
from orchestrator.models.wire import Json


def _bare(item: Item) -> Json:
    """Without what a client changes freely: cache marks, and how it spells plain text."""
    fields = decoded(item)
    content = fields.get("content")
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    if isinstance(content, list):
        content = [
            {k: v for k, v in part.items() if k != "cache_control"}
            if isinstance(part, dict)
            else part
            for part in content
        ]
    return fields | {"content": content}


def shared(earlier: Sequence[Item], later: Sequence[Item]) -> int:
    """How many items the two begin with in common."""
    return raw_request.shared(earlier, later, _bare)


def last_reply(request: RawRequest) -> int:
    """Its place in the history, or -1."""
    is_reply = format_at(request.path).is_reply
    items = request.items
    return next((n for n in reversed(range(len(items))) if is_reply(decoded(items[n]))), -1)


def continues(earlier: RawRequest, later: RawRequest) -> bool:
    """Agents trim old results, and redo the end when they resume, so only one reply is compared."""
    if (at := last_reply(earlier)) < 0:
        return shared(earlier.items, later.items) == len(earlier.items)
    return shared(earlier.items[at : at + 1], later.items[at : at + 1]) == 1


def tools_of(settings: Json, items: Sequence[Item]) -> list[Any]:
    """Codex lists them in an item of the history."""
    holders = [settings, *(decoded(item) for item in items if b'"tools"' in bytes(item))]
    lists = (holder.get("tools") for holder in holders)
    return [tool for tools in lists if isinstance(tools, list) for tool in tools]


def has_tools(request: RawRequest) -> bool:
    return bool(tools_of(request.settings, request.items))


def instructions_and_tools(request: RawRequest) -> tuple[object, ...]:
    """What an agent keeps when it compacts its history: its instructions and its tools."""
    settings = request.settings
    first = decoded(request.items[0])
    system = first.get("content") if first.get("role") in ("system", "developer") else None
    texts = map(text_of, (system, settings.get("system"), settings.get("instructions")))
    return (*texts, tools_of(settings, request.items))


def splice(request: RawRequest, text: str) -> e.Spliced:
    """Words of ours, to stand at what is now the end of this history."""
    at = end_of(request.items)
    return e.Spliced(at, _anchor(request.items[at - 1]), text)


def spliced(request: RawRequest, splices: Iterable[e.Spliced]) -> RawRequest:
    """The agent does not know of our words, so they are put back into each of its requests."""
    items = list(request.items)
    # Sub-agents that begin alike, and at once, each leave the same splice.
    for at, after, text in dict.fromkeys((one.at, one.after, one.text) for one in splices):
        if at <= len(items) and _anchor(items[at - 1]) == after:
            items[at:at] = map(encoded, format_at(request.path).write_items([Prompt(text)]))
    return replace(request, items=items)


def _anchor(item: Item) -> str:
    return hashlib.sha256(msgspec.json.encode(_bare(item), order="sorted")).hexdigest()[:16]
