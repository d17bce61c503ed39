"""Anthropic's Messages API, at Anthropic or at any server that speaks it."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.messages import Message, Prompt, Reply, Result, Stop, Text, Thinking, Usage
from orchestrator.models.base import ModelRequest, Progress
from orchestrator.models.clouds import FIRST_MESSAGES_VERSION
from orchestrator.models.formats.base import (
    RequestOptions,
    StreamReader,
    WireFormat,
    attachments,
    base64_of,
    cache_mark,
    lowered,
    text_of,
    turns,
    with_lifetime,
)
from orchestrator.models.profiles import ModelProfile
from orchestrator.models.reply import RawBlock, RawCall
from orchestrator.models.wire import Json, count, encode
from orchestrator.support.text import size

# A breakpoint finds a cached prefix among this many blocks, counting its own.
_LOOK_BACK = 20
_LEAST_THINKING = 1024
_ADAPTIVE = {"type": "adaptive", "display": "summarized"}

_STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "calls",
    "max_tokens": "length",
    "server_timeout": "length",
    "model_context_window_exceeded": "window",
    "pause_turn": "pause",
    "compaction": "pause",
    "refusal": "refusal",
    "schema_enforcement_failed": "invalid",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_USAGE_FIELDS = {
    "input": "input_tokens",
    "cache_read": "cache_read_input_tokens",
    "cache_write": "cache_creation_input_tokens",
    "output": "output_tokens",
    "thinking": "output_tokens_details.thinking_tokens",
}


class _MessagesReader(StreamReader):
    def __init__(self, progress: Progress, taken_ids: set[str] | None = None) -> None:
        super().__init__(progress, taken_ids)
        self._blocks: dict[int, Json] = {}
        self._counts: dict[str, int] = {}

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                if event["content_block"].get("type") == "tool_use":
                    self._settle_id(event["content_block"], "id", event["index"])
                self._blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                block = self._blocks[event["index"]]
                text = event["delta"][field]
                block[field] = (block.get(field) or "") + text
                self.progress.received += 0 if field == "signature" else size(text)
            case "message_delta":
                if reason := event["delta"].get("stop_reason"):
                    self.stop = _STOPS.get(str(reason), "invalid")
                if reason == "refusal":
                    details = event["delta"].get("stop_details") or {}
                    self._explain_refusal(details.get("category"), details.get("explanation"))
                self._count(event.get("usage"))

    def blocks(self) -> Iterator[RawBlock]:
        for block in self._blocks.values():
            if block.get("type") == "text":
                yield Text(str(block.get("text") or ""))
            elif block.get("type") == "tool_use":
                # Some proxies send the whole input with the block's start, and no deltas.
                arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
                attached = attachments(block, "type", "id", "name", "input", "partial_json")
                yield RawCall(block["id"], str(block.get("name") or ""), arguments, attached)
            elif (thinking := Thinking(block)).is_signed:
                yield thinking

    def _count(self, usage: object) -> None:
        self._take_bill(usage)
        # Each count is a running total, and a later event may leave some out.
        found = {name: count(usage, path) for name, path in _USAGE_FIELDS.items()}
        counts = {name: value for name, value in found.items() if value is not None}
        if not Usage(**counts).context:  # no prompt is empty: a proxy sent zeros for "not counted"
            counts = {name: counts[name] for name in ("output", "thinking") if name in counts}
        self._counts |= counts
        if (total := Usage(**self._counts)).context:
            self.progress.usage = total


class AnthropicMessages(WireFormat):
    """The Messages format, whose messages are lists of typed blocks."""

    path = "/v1/messages"
    family = "anthropic"
    history_key = "messages"
    reader = _MessagesReader
    can_clear = True
    # Later versions refuse fields, such as temperature, that such an agent may send.
    agents_headers = {"anthropic-version": FIRST_MESSAGES_VERSION}

    def marks_cache(self, profile: ModelProfile) -> bool:
        return True

    def write_body(self, request: ModelRequest, options: RequestOptions) -> Json:
        body: Json = {"model": options.spec.name, "max_tokens": request.max_tokens, "stream": True}
        if options.profile.thinks_adaptively:
            # Unless it is asked for, no summary is sent, and a run's log would look silent.
            body["thinking"] = _ADAPTIVE
        if options.spec.effort:
            body["output_config"] = {"effort": options.spec.effort}
        if options.clearing and request.tools:
            edit = {
                "type": "clear_tool_uses_20250919",
                "trigger": {"type": "input_tokens", "value": options.clearing.tokens},
                "keep": {"type": "tool_uses", "value": options.clearing.keep},
            }
            body["context_management"] = {"edits": [edit]}
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        if request.system.strip():
            body["system"] = [_text(request.system)]
        body["messages"] = [_message(turn, request.images) for turn in turns(request.messages)]
        if options.cache_ttl:
            # The top-level mark follows the thread; the one on the system block outlives a wipe.
            # A cloud may not take a top-level mark, so there the last block gets it.
            end = body["messages"][-1]["content"][-1] if options.on_cloud else body
            for marked in (end, *body.get("system", []), *_out_of_reach(body["messages"])):
                marked["cache_control"] = cache_mark(options.cache_ttl)
        return body

    def headers(self, options: RequestOptions) -> dict[str, str]:
        return {"anthropic-beta": "context-management-2025-06-27"} if options.clearing else {}

    def write_items(self, messages: Sequence[Message]) -> list[Json]:
        return [_message(turn, Path()) for turn in turns(messages)]

    def read_item(self, item: Json) -> Iterator[Prompt | Result]:
        content = item.get("content") if item.get("role") == "user" else []
        for block in content if isinstance(content, list) else [{"text": content}]:
            if isinstance(block, dict) and "tool_use_id" in block:
                failed = bool(block.get("is_error"))
                yield Result(str(block["tool_use_id"]), text_of(block.get("content")), failed)
            else:
                yield Prompt(text_of([block]))

    def as_events(self, whole: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": whole}
        for index, block in enumerate(whole["content"]):
            yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "message_delta", "delta": whole}

    def limit_reply(self, body: Json, max_tokens: int, options: RequestOptions) -> None:
        most = body["max_tokens"] = lowered(body.get("max_tokens"), max_tokens)
        thinking = body.get("thinking")
        if isinstance(thinking, dict) and "budget_tokens" in thinking:  # must be under max_tokens
            body["thinking"] = thinking | {
                "budget_tokens": lowered(thinking["budget_tokens"], most - 1)
            }
            if most <= _LEAST_THINKING:
                del body["thinking"]

    def adapt(self, body: Json, request: ModelRequest, options: RequestOptions) -> None:
        thinking = body.get("thinking")
        has_budget = isinstance(thinking, dict) and thinking.get("type") == "enabled"
        if has_budget and options.profile.refuses_thinking_budget:
            body["thinking"] = _ADAPTIVE

    def encode_forwarded(self, body: Json, options: RequestOptions) -> bytes:
        content = encode(body)
        return with_lifetime(content, options.cache_ttl) or content


def _out_of_reach(messages: list[Json]) -> list[Json]:
    """The block that the previous request ended on, if the last step has left it too far behind."""
    added = 0
    for index in range(len(messages) - 1, 0, -1):
        added += len(messages[index]["content"])
        if messages[index]["role"] == "assistant":
            return messages[index - 1]["content"][-1:] if added >= _LOOK_BACK else []
    return []


def _message(turn: Prompt | Reply | list[Result], images: Path) -> Json:
    if isinstance(turn, Reply):
        return {"role": "assistant", "content": list(_blocks(turn))}
    if isinstance(turn, Prompt):
        return {"role": "user", "content": [_text(turn.text)]}
    return {"role": "user", "content": [_result(result, images) for result in turn]}


def _blocks(reply: Reply) -> Iterator[Json]:
    for block in reply.blocks:
        if isinstance(block, Text):
            yield _text(block.text)
        elif isinstance(block, Thinking):
            if "type" in block.native and block.is_signed:
                yield block.native
        else:
            yield {
                **block.attached,
                "type": "tool_use",
                "id": _id(block.id),
                "name": block.name,
                "input": block.arguments,
            }


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _result(result: Result, images: Path) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": _id(result.call), "content": result.text}
    if result.images:
        sources = (
            {"type": "base64", "media_type": image.media_type, "data": base64_of(images, image)}
            for image in result.images
        )
        block["content"] = [_text(result.text), *({"type": "image", "source": s} for s in sources)]
    return {**block, "is_error": True} if result.failed else block


def _id(id: str) -> str:
    """Other servers make ids such as `functions.bash:0`, which this API refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"-{ord(found[0]):x}-", id)
