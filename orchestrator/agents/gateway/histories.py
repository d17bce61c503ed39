"""Compares and measures the histories that requests carry. Pure functions."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from orchestrator.agents.gateway.vetting import tools_of
from orchestrator.journal import events as e
from orchestrator.journal.native import Native
from orchestrator.models.relay import format_at
from orchestrator.models.relay.format import end_of, text_of
from orchestrator.models.wire import Json, encode
from orchestrator.records import Call, Prompt, Reply

_IMAGE = 8000  # tokens, at most: providers scale a picture down, however many bytes it has


def _bare(item: Json) -> Json:
    """Without what a client changes freely: cache marks, and how it spells plain text."""
    content = item.get("content")
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    if isinstance(content, list):
        content = [
            {k: v for k, v in part.items() if k != "cache_control"}
            if isinstance(part, dict)
            else part
            for part in content
        ]
    return item | {"content": content}


def shared(earlier: Sequence[Json], later: Sequence[Json]) -> int:
    """How many items the two begin with in common."""
    for number, (a, b) in enumerate(zip(earlier, later, strict=False)):
        if a != b and _bare(a) != _bare(b):
            return number
    return min(len(earlier), len(later))


def last_reply(request: Native) -> int:
    """Its place in the history, or -1."""
    is_reply = format_at(request.path).is_reply
    return next((n for n in reversed(range(len(request.items))) if is_reply(request.items[n])), -1)


def continues(earlier: Native, later: Native) -> bool:
    """Agents trim old results, and redo the end when they resume, so only one reply is compared."""
    if (at := last_reply(earlier)) < 0:
        return shared(earlier.items, later.items) == len(earlier.items)
    return shared(earlier.items[at : at + 1], later.items[at : at + 1]) == 1


def has_tools(request: Native) -> bool:
    return bool(tools_of(request.settings, request.items))


def persona(request: Native) -> tuple[object, ...]:
    """What an agent keeps when it compacts its history: its instructions and its tools."""
    settings, first = request.settings, request.items[0]
    system = first.get("content") if first.get("role") in ("system", "developer") else None
    texts = map(text_of, (system, settings.get("system"), settings.get("instructions")))
    return (*texts, tools_of(settings, request.items))


def weight(value: Any) -> int:
    """A bound on the tokens in part of a request."""
    data = encode(value)
    return len(data) - (sum(_surplus(value)) if b"image" in data else 0)


def echoed(reply: Reply, items: Sequence[Json]) -> int:
    """How many bytes of these items only repeat a reply."""
    said: list[object] = [block.text for block in reply.blocks if not isinstance(block, Call)]
    said += [value for call in reply.calls for value in call.arguments.values()]
    sent = rest = encode(items)
    for words in (encode(text)[1:-1] for text in said if isinstance(text, str)):
        rest = rest.replace(words, b"", 1)
    return len(sent) - len(rest)


def _surplus(value: Any) -> Iterable[int]:
    if isinstance(value, dict) and value.get("type") in ("image", "input_image", "image_url"):
        yield len(encode(value)) - _IMAGE
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _surplus(part)


def splice(request: Native, text: str) -> e.Spliced:
    """Words of ours, to stand at what is now the end of this history."""
    at = end_of(request.items)
    return e.Spliced(at, _anchor(request.items[at - 1]), text)


def spliced(request: Native, splices: Iterable[e.Spliced]) -> Native:
    """The agent does not know of our words, so they are put back into each of its requests."""
    items = list(request.items)
    for one in splices:
        if one.at <= len(items) and _anchor(items[one.at - 1]) == one.after:
            items[one.at : one.at] = format_at(request.path).items([Prompt(one.text)])
    return replace(request, items=items)


def _anchor(item: Json) -> str:
    return hashlib.sha256(msgspec.json.encode(_bare(item), order="sorted")).hexdigest()[:16]
