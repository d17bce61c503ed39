"""Anthropic's Messages API, at Anthropic or at any server that speaks it."""

import json
import re
from collections.abc import Iterator, Sequence

import anthropic

from orchestrator.messages import Message, Prompt, Reply, Result, Stop, Text, Thinking, Usage
from orchestrator.models.base import Clearing, Completion, ModelLimits, ModelRequest, Progress
from orchestrator.models.claude import Ttl, thinks_adaptively
from orchestrator.models.client import Client
from orchestrator.models.draft import Draft, DraftCall, completed
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.limits import find_limits
from orchestrator.models.wire import Json, count, turns
from orchestrator.support.text import size
from orchestrator.task.schema import ModelSpec

# A breakpoint finds a cached prefix among this many blocks, counting its own.
_LOOK_BACK = 20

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


class AnthropicModel:
    def __init__(
        self, spec: ModelSpec, endpoint: Endpoint, ttl: Ttl | None, clearing: Clearing | None = None
    ) -> None:
        self._spec = spec
        self._ttl = ttl
        self._client = Client(anthropic, anthropic.AsyncAnthropic, spec, endpoint)
        self._clearing = clearing
        if clearing:
            self._client.headers["anthropic-beta"] = "context-management-2025-06-27"

    async def limits(self) -> ModelLimits:
        return await find_limits(self._client, "/v1/models")

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        reader = MessagesReader(progress)
        await self._client.stream("/v1/messages", self._body(request), progress, reader.take)
        return completed(reader, self._client.endpoint, request, progress)

    async def close(self) -> None:
        await self._client.close()

    def _body(self, request: ModelRequest) -> Json:
        body: Json = {"model": self._spec.name, "max_tokens": request.max_tokens, "stream": True}
        if thinks_adaptively(self._spec.name):
            # Unless it is asked for, no summary is sent, and a run's log would look silent.
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if self._spec.effort:
            body["output_config"] = {"effort": self._spec.effort}
        if self._clearing and request.tools:
            edit = {
                "type": "clear_tool_uses_20250919",
                "trigger": {"type": "input_tokens", "value": self._clearing.tokens},
                "keep": {"type": "tool_uses", "value": self._clearing.keep},
            }
            body["context_management"] = {"edits": [edit]}
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        if request.system.strip():
            body["system"] = [_text(request.system)]
        body["messages"] = written(request.messages)
        if self._ttl:
            # The top-level mark follows the thread; the one on the system block outlives a wipe.
            for marked in (body, *body.get("system", []), *_out_of_reach(body["messages"])):
                marked["cache_control"] = {"type": "ephemeral", "ttl": self._ttl}
        return body


def _out_of_reach(messages: list[Json]) -> list[Json]:
    """The block that the previous request ended on, if the last step has left it too far behind."""
    added = 0
    for index in range(len(messages) - 1, 0, -1):
        added += len(messages[index]["content"])
        if messages[index]["role"] == "assistant":
            return messages[index - 1]["content"][-1:] if added >= _LOOK_BACK else []
    return []


def written(thread: Sequence[Message]) -> list[Json]:
    messages: list[Json] = []
    for turn in turns(thread):
        if isinstance(turn, Reply):
            messages.append({"role": "assistant", "content": list(_blocks(turn))})
        elif isinstance(turn, Prompt):
            messages.append({"role": "user", "content": [_text(turn.text)]})
        else:
            messages.append({"role": "user", "content": [_result(result) for result in turn]})
    return messages


def _blocks(reply: Reply) -> Iterator[Json]:
    for block in reply.blocks:
        if isinstance(block, Text):
            yield _text(block.text)
        elif isinstance(block, Thinking):
            if block.is_signed:
                yield block.native
        else:
            yield {
                "type": "tool_use",
                "id": _id(block.id),
                "name": block.name,
                "input": block.arguments,
            }


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _result(result: Result) -> Json:
    block = {"type": "tool_result", "tool_use_id": _id(result.call), "content": result.text}
    return {**block, "is_error": True} if result.failed else block


def _id(id: str) -> str:
    """Other servers make ids such as `functions.bash:0`, which this API refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"-{ord(found[0]):x}-", id)


class MessagesReader:
    """Gathers a stream's events."""

    def __init__(self, progress: Progress) -> None:
        self.stop: Stop | None = None
        self._progress = progress
        self._blocks: dict[int, Json] = {}
        self._counts: dict[str, int] = {}

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                block = self._blocks[event["index"]]
                text = event["delta"][field]
                block[field] = (block.get(field) or "") + text
                self._progress.received += 0 if field == "signature" else size(text)
            case "message_delta":
                if reason := event["delta"].get("stop_reason"):
                    self.stop = _STOPS.get(str(reason), "invalid")
                self._count(event.get("usage"))

    def drafts(self) -> Iterator[Draft]:
        for block in self._blocks.values():
            if block.get("type") == "text":
                yield Text(str(block.get("text") or ""))
            elif block.get("type") == "tool_use":
                # Some proxies send the whole input with the block's start, and no deltas.
                arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
                yield DraftCall(str(block.get("id") or ""), str(block.get("name") or ""), arguments)
            elif (thinking := Thinking(block)).is_signed:
                yield thinking

    def _count(self, usage: object) -> None:
        # Each count is a running total, and a later event may leave some out.
        found = {name: count(usage, path) for name, path in _USAGE_FIELDS.items()}
        counts = {name: value for name, value in found.items() if value is not None}
        if not Usage(**counts).context:  # no prompt is empty: a proxy sent zeros for "not counted"
            counts = {name: counts[name] for name in ("output", "thinking") if name in counts}
        self._counts |= counts
        if (total := Usage(**self._counts)).context:
            self._progress.usage = total
