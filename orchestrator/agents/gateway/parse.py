"""Parses the body of a request. What it repeats of the last one is not parsed again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import Raw

from orchestrator.journal.redaction import REDACTED
from orchestrator.journal.state.raw_request import Item, decoded
from orchestrator.models.wire import Json, encode, well_formed


@dataclass(frozen=True)
class ParsedBody:
    """A request's body, split into its history and its settings."""

    data: bytes = b""  # as it came
    settings: Json = field(default_factory=dict)  # all but the history
    items: list[Item] = field(default_factory=list)  # the history
    starts: list[int] = field(default_factory=list)  # where each item is in `data`, if known
    repeated: int = 0  # how many items it took over from the body before it


def parse(data: bytes, history: str, secrets: Sequence[str], before: ParsedBody) -> ParsedBody:
    """`history` is the key of the list of messages. Raises ValueError or RecursionError."""
    try:
        return _parse(data, history, secrets, before)
    except msgspec.DecodeError:  # JavaScript can cut a string between two surrogates
        return _parse(encode(well_formed(json.loads(data))), history, secrets, ParsedBody())


def _parse(data: bytes, history: str, secrets: Sequence[str], before: ParsedBody) -> ParsedBody:
    repeated = _repeated(data, before)
    start = before.starts[0] if repeated else 0
    end = before.starts[repeated] if repeated else 0
    rest = data[:start] + data[end:]  # the same body, with those items cut out
    fields = msgspec.json.decode(rest, type=dict[str, Raw])
    listed = bytes(fields.pop(history, b"[]"))
    if listed.startswith(b'"'):
        listed = b'[{"role":"user","content":%b}]' % listed
    fresh = msgspec.json.decode(listed, type=list[Raw])
    starts = [at + end - start for at in _starts(rest, listed, fresh)]
    if repeated and starts[:1] != [end]:  # what was cut out was not from this history
        return _parse(data, history, secrets, ParsedBody())
    return ParsedBody(
        data,
        decoded(_tidied(encode(fields), secrets)),
        before.items[:repeated] + [_tidied(item, secrets) for item in fresh],
        before.starts[:repeated] + starts,
        repeated,
    )


def _repeated(data: bytes, before: ParsedBody) -> int:
    """How many items lie in the bytes that the two begin with. No byte is compared twice."""
    earlier = memoryview(before.data)
    low = 0
    high = len(before.starts) - 1
    same = 0
    while low < high:
        middle = (low + high + 1) // 2
        if data.startswith(earlier[same : before.starts[middle]], same):
            low = middle
            same = before.starts[middle]
        else:
            high = middle - 1
    return low


def _starts(data: bytes, listed: bytes, items: Sequence[Raw]) -> list[int]:
    """Where each item of a list is. Empty unless the list occurs exactly once."""
    if data.count(listed) != 1:
        return []
    starts = []
    end = data.index(listed) + 1
    for item in items:
        starts.append(data.index(item, end))
        end = starts[-1] + len(item)
    return starts


def _tidied(value: Raw | bytes, secrets: Sequence[str]) -> Item:
    """Spelled and redacted as the journal would, so that its copy is equal to ours."""
    data = encode(msgspec.json.decode(value))
    for secret in secrets:
        data = data.replace(encode(secret)[1:-1], REDACTED.encode())
    return Raw(data)
