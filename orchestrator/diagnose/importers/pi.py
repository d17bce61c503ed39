"""Pi's session files, and its `--mode json` output."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, convert

from orchestrator.diagnose.importers.base import (
    Json,
    Part,
    PromptTracker,
    answered,
    replied,
    text_of,
)
from orchestrator.journal import events as e
from orchestrator.messages import Block, Call, Text, Thinking, Usage


class _Part(Part):
    thinking: str = ""
    id: str = ""
    name: str = ""
    arguments: Json = {}


class _Usage(Struct, rename="camel", frozen=True):
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0


class _Message(Struct, rename="camel"):
    role: str
    content: str | list[_Part] = ""
    usage: _Usage = _Usage()
    stop_reason: str = ""
    tool_call_id: str = ""
    is_error: bool = False


def recognises(row: Json) -> bool:
    return row.get("type") in ("message", "message_end") and isinstance(row.get("message"), dict)


def events(rows: Iterable[Json]) -> Iterator[e.Event]:
    prompts = PromptTracker()
    for row in filter(recognises, rows):
        message = convert(row["message"], _Message)
        if message.role == "user":
            yield from prompts.add_prompt(text_of(message.content))
        elif message.role == "toolResult":
            yield answered(message.tool_call_id, text_of(message.content), message.is_error)
        elif message.role == "assistant" and message.stop_reason not in ("error", "aborted"):
            used = message.usage
            yield replied([*_blocks(message)], Usage(used.input, used.cache_read, used.cache_write))


def _blocks(message: _Message) -> Iterator[Block]:
    yield Text(text_of(message.content))
    for part in () if isinstance(message.content, str) else message.content:
        if part.type == "toolCall":
            yield Call(part.id, part.name, part.arguments)
        elif part.type == "thinking":
            yield Thinking({"thinking": part.thinking})
