"""Chat completions: OpenAI, and the servers that follow it, such as vLLM and DeepSeek."""

import json
import re
from collections.abc import Iterator, Sequence

import openai

from orchestrator.messages import Message, Prompt, Reply, Stop, Text, Thinking, Usage
from orchestrator.models.base import Completion, ModelLimits, ModelRequest, Progress
from orchestrator.models.client import Client
from orchestrator.models.draft import Draft, DraftCall, completed
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.limits import find_limits
from orchestrator.models.wire import Json, count, encode, turns
from orchestrator.support.text import size
from orchestrator.task.schema import ModelSpec

_REASONING = ("reasoning_content", "reasoning")

_STOPS: dict[str, Stop] = {
    "stop": "end",
    "eos": "end",
    "eos_token": "end",
    "stop_sequence": "end",
    "tool_calls": "calls",
    "function_call": "calls",
    "length": "length",
    "model_length": "window",
    "model_context_window_exceeded": "window",
    "content_filter": "refusal",
    "sensitive": "refusal",
}
# Outages that are dressed as finished replies.
_BREAKDOWNS = ("insufficient_system_resource", "network_error", "abort", "error")

_CACHED = (
    "usage.prompt_tokens_details.cached_tokens",
    "usage.prompt_cache_hit_tokens",  # DeepSeek
    "usage.cached_tokens",  # Moonshot
    "timings.cache_n",  # llama.cpp
)


class OpenAIModel:
    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        self._spec = spec
        self._client = Client(openai, openai.AsyncOpenAI, spec, endpoint)
        self._limit_name = limit_name(endpoint.official)

    async def limits(self) -> ModelLimits:
        return await find_limits(self._client, "/models")

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        reader = ChatReader(progress)
        await self._client.stream("/chat/completions", self._body(request), progress, reader.take)
        if reader.finish_reason in _BREAKDOWNS:
            raise self._client.outage(f"gave up on the reply ({reader.finish_reason})")
        return completed(reader, self._client.endpoint, request, progress)

    async def close(self) -> None:
        await self._client.close()

    def _body(self, request: ModelRequest) -> Json:
        body: Json = {
            "model": self._spec.name,
            self._limit_name: request.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if self._spec.effort:
            body["reasoning_effort"] = self._spec.effort
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.schema,
                    },
                }
                for tool in request.tools
            ]
        system = [{"role": "system", "content": request.system}] if request.system.strip() else []
        body["messages"] = [*system, *written(request.messages, self._spec.name)]
        return body


def limit_name(official: bool) -> str:
    """OpenAI's reasoning models refuse the old name; other servers may ignore the new one."""
    return "max_completion_tokens" if official else "max_tokens"


def written(thread: Sequence[Message], model: str = "") -> Iterator[Json]:
    for turn in turns(thread):
        if isinstance(turn, Reply):
            yield _assistant(turn, model)
        elif isinstance(turn, Prompt):
            yield {"role": "user", "content": turn.text}
        else:
            for result in turn:
                yield {"role": "tool", "tool_call_id": result.call, "content": result.text}


def _assistant(reply: Reply, model: str) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    for block in reply.blocks:
        if isinstance(block, Thinking):
            message |= {name: block.native[name] for name in _REASONING if name in block.native}
    if calls := reply.calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": encode(call.arguments).decode()},
            }
            for call in calls
        ]
        if re.search("deepseek|kimi", model, re.IGNORECASE):
            message.setdefault("reasoning_content", "")  # required with calls, even if empty
    return message


class ChatReader:
    """Gathers a stream's chunks."""

    def __init__(self, progress: Progress) -> None:
        self.finish_reason = ""
        self.refused = False
        self._progress = progress
        self._text = ""
        self._reasoning: dict[str, str] = {}
        self._calls: list[DraftCall] = []
        self._open_calls: dict[object, DraftCall] = {}

    @property
    def stop(self) -> Stop | None:
        if self.finish_reason in ("", *_BREAKDOWNS):
            return None
        return "refusal" if self.refused else _STOPS.get(self.finish_reason, "invalid")

    def take(self, chunk: Json) -> None:
        self._progress.usage = _usage(chunk) or self._progress.usage
        for choice in (chunk.get("choices") or [])[:1]:
            self.finish_reason = str(choice.get("finish_reason") or self.finish_reason)
            delta = choice.get("delta") or {}
            self.refused |= bool(delta.get("refusal"))
            text = delta.get("content") or delta.get("refusal") or ""
            self._text += text
            thoughts = {name: delta[name] for name in _REASONING if delta.get(name)}
            for name, thought in thoughts.items():
                self._reasoning[name] = self._reasoning.get(name, "") + thought
            # A server that is between the two names sends the same words under both.
            self._progress.received += size(text) + max(map(size, thoughts.values()), default=0)
            for fragment in delta.get("tool_calls") or []:
                self._take_call(fragment)

    def drafts(self) -> list[Draft]:
        thinking = [Thinking(self._reasoning)] if self._reasoning else []
        return [*thinking, Text(self._text), *self._calls]

    def _take_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index = fragment.get("index")
        id = str(fragment.get("id") or "")
        name = str(function.get("name") or "")
        call = self._open_calls.get(index)
        # Some servers give every call one index, or none: a name under a new id begins the next.
        if call is None or (name and id and call.id and id != call.id):
            call = self._open_calls[index] = DraftCall()
            self._calls.append(call)
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.id = call.id or id
        call.name = call.name or name
        call.arguments += text
        self._progress.received += size(text)


def _usage(chunk: Json) -> Usage | None:
    prompt = count(chunk, "usage.prompt_tokens")
    if not prompt:  # no prompt is empty: a zero comes from a server that does not count
        return None
    read = min(prompt, max(count(chunk, path) or 0 for path in _CACHED))
    written = min(
        prompt - read, count(chunk, "usage.prompt_tokens_details.cache_write_tokens") or 0
    )
    # Some vendors bill reasoning that shows in the total alone.
    beyond_prompt = (count(chunk, "usage.total_tokens") or 0) - prompt
    return Usage(
        input=prompt - read - written,
        cache_read=read,
        cache_write=written,
        output=max(count(chunk, "usage.completion_tokens") or 0, beyond_prompt),
        thinking=count(chunk, "usage.completion_tokens_details.reasoning_tokens"),
    )
