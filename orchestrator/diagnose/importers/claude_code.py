"""Claude Code's transcripts, and its stream-json output. Both have a row for each block."""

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
    input: Json = {}
    tool_use_id: str = ""
    content: str | list[Part] | Json | None = None
    is_error: bool | None = None


class _Details(Struct):
    thinking_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: _Details | None = None


class _Message(Struct):
    content: str | list[_Part]
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None

    @property
    def parts(self) -> list[_Part]:
        return [] if isinstance(self.content, str) else self.content


def recognises(row: Json) -> bool:
    in_a_session = "sessionId" in row or "session_id" in row
    return in_a_session and row.get("type") in ("user", "assistant") and "message" in row


def events(rows: Iterable[Json]) -> Iterator[e.Event]:
    prompts = PromptTracker()
    reply: list[_Message] = []
    after: list[e.Event] = []  # results can come between the rows of one reply
    current = None
    for row in _main_thread(rows):
        message = convert(row["message"], _Message)
        if row["type"] == "user":
            after += _user_events(message, prompts, by_a_person=not row.get("isMeta"))
        elif message.model != "<synthetic>":  # Claude Code's own words, such as an API error
            request = row.get("requestId") or row.get("requestRef")
            if (message.id, request) != current or (after and not request):
                yield from _step(reply, after)
                reply = []
                after = []
                current = (message.id, request)
            reply.append(message)
    yield from _step(reply, after)


def _main_thread(rows: Iterable[Json]) -> Iterator[Json]:
    """Without sub-agents, unless the file is a sub-agent's own."""
    main = None
    for row in filter(recognises, rows):
        aside = bool(row.get("isSidechain") or row.get("parent_tool_use_id"))
        main = aside if main is None else main
        if aside == main:
            yield row


def _user_events(message: _Message, prompts: PromptTracker, by_a_person: bool) -> Iterator[e.Event]:
    results = [part for part in message.parts if part.type == "tool_result"]
    for part in results:
        text = str(part.content) if isinstance(part.content, dict) else text_of(part.content)
        yield answered(part.tool_use_id, text, bool(part.is_error))
    if by_a_person and not results:
        yield from prompts.add_prompt(text_of(message.content))


def _step(reply: list[_Message], after: list[e.Event]) -> Iterator[e.Event]:
    if reply:
        blocks: list[Block] = [Text(text_of(message.content)) for message in reply]
        for part in (part for message in reply for part in message.parts):
            if part.type == "tool_use":
                blocks.append(Call(part.id, part.name, part.input))
            elif part.type in ("thinking", "redacted_thinking"):
                blocks.append(Thinking({"thinking": part.thinking}))
        used = reply[-1].usage or _Usage()
        usage = Usage(
            input=used.input_tokens or 0,
            cache_read=used.cache_read_input_tokens or 0,
            cache_write=used.cache_creation_input_tokens or 0,
            thinking=(used.output_tokens_details or _Details()).thinking_tokens,
        )
        yield replied(blocks, usage)
    yield from after
