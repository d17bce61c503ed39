"""Chat completions: OpenAI, and the servers that follow it, such as vLLM and DeepSeek."""

import json
from collections.abc import Iterator, Sequence

from orchestrator.messages import Message, Prompt, Reply, Result, Stop, Text, Thinking, Usage
from orchestrator.models.base import ModelRequest, Progress
from orchestrator.models.formats.base import (
    RequestOptions,
    StreamReader,
    WireFormat,
    lowered,
    text_of,
    turns,
)
from orchestrator.models.reply import RawBlock, RawCall
from orchestrator.models.wire import OUTPUT_LIMITS, Json, count, encode
from orchestrator.support.text import size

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
# Outages that are reported as finished replies.
_ABORTS = ("insufficient_system_resource", "network_error", "abort", "error")

_CACHED = (
    "usage.prompt_tokens_details.cached_tokens",
    "usage.prompt_cache_hit_tokens",  # DeepSeek
    "usage.cached_tokens",  # Moonshot
    "timings.cache_n",  # llama.cpp
)


class _ChatReader(StreamReader):
    def __init__(self, progress: Progress) -> None:
        super().__init__(progress)
        self._finish_reason = ""
        self._refused = False
        self._text = ""
        self._reasoning: dict[str, str] = {}
        self._calls: list[RawCall] = []
        self._open_calls: dict[object, RawCall] = {}

    def take(self, chunk: Json) -> None:
        self.progress.usage = _usage(chunk) or self.progress.usage
        for choice in (chunk.get("choices") or [])[:1]:
            self._finish_reason = str(choice.get("finish_reason") or self._finish_reason)
            delta = choice.get("delta") or {}
            self._refused |= bool(delta.get("refusal"))
            text = delta.get("content") or delta.get("refusal") or ""
            self._text += text
            thoughts = {name: delta[name] for name in _REASONING if delta.get(name)}
            for name, thought in thoughts.items():
                self._reasoning[name] = self._reasoning.get(name, "") + thought
            # A server that is between the two names sends the same words under both.
            self.progress.received += size(text) + max(map(size, thoughts.values()), default=0)
            for fragment in delta.get("tool_calls") or []:
                self._take_call(fragment)
        if reason := self._finish_reason:
            self.aborted = reason if reason in _ABORTS else ""
            stop: Stop = "refusal" if self._refused else _STOPS.get(reason, "invalid")
            self.stop = None if self.aborted else stop

    def blocks(self) -> list[RawBlock]:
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
            call = self._open_calls[index] = RawCall()
            self._calls.append(call)
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.id = call.id or id
        call.name = call.name or name
        call.arguments += text
        self.progress.received += size(text)


class OpenAIChat(WireFormat):
    """The chat completions format."""

    path = "/v1/chat/completions"
    history_key = "messages"
    reader = _ChatReader

    def write_body(self, request: ModelRequest, options: RequestOptions) -> Json:
        body: Json = {
            "model": options.spec.name,
            _limit_name(options): request.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if options.spec.effort:
            body["reasoning_effort"] = options.spec.effort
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
        items = _items(request.messages, options.profile.needs_reasoning_with_calls)
        body["messages"] = [*system, *items]
        return body

    def write_items(self, messages: Sequence[Message]) -> list[Json]:
        return list(_items(messages, needs_reasoning=False))

    def read_item(self, item: Json) -> Iterator[Prompt | Result]:
        if item.get("role") == "tool":
            yield Result(str(item.get("tool_call_id")), text_of(item.get("content")))
        elif item.get("role") == "user":
            yield Prompt(text_of(item.get("content")))

    def as_events(self, whole: Json) -> Iterator[Json]:
        yield whole | {"choices": [one | {"delta": one["message"]} for one in whole["choices"]]}

    def limit_reply(self, body: Json, max_tokens: int, options: RequestOptions) -> None:
        for name in OUTPUT_LIMITS:
            max_tokens = lowered(body.pop(name, None), max_tokens)
        body[_limit_name(options)] = max_tokens
        if body.get("stream"):
            body["stream_options"] = {"include_usage": True}

    def is_unrequested(self, event: Json, settings: Json) -> bool:
        is_usage = bool(event.get("usage")) and event.get("choices") == []
        return is_usage and not settings.get("stream_options")


def _limit_name(options: RequestOptions) -> str:
    """OpenAI's reasoning models refuse the old name; other servers may ignore the new one."""
    return "max_completion_tokens" if options.official else "max_tokens"


def _items(thread: Sequence[Message], needs_reasoning: bool) -> Iterator[Json]:
    for turn in turns(thread):
        if isinstance(turn, Reply):
            yield _assistant(turn, needs_reasoning)
        elif isinstance(turn, Prompt):
            yield {"role": "user", "content": turn.text}
        else:
            for result in turn:
                yield {"role": "tool", "tool_call_id": result.call, "content": result.text}


def _assistant(reply: Reply, needs_reasoning: bool) -> Json:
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
        if needs_reasoning:
            message.setdefault("reasoning_content", "")
    return message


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
