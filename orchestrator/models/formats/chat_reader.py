"""Reads a streamed chat completion, as each of the servers that speak it sends one."""

import json
import re
from typing import Any

from orchestrator.messages import Stop, Text, Thinking, Usage
from orchestrator.models.base import Progress
from orchestrator.models.formats.base import StreamReader, attachments
from orchestrator.models.reply import RawBlock, RawCall
from orchestrator.models.wire import Json, count
from orchestrator.support.text import size

PLAIN_REASONING = ("reasoning_content", "reasoning")
CALL_FIELDS = ("index", "id", "type", "function")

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
    "refusal": "refusal",
}
# Outages that are reported as finished replies.
_ABORTS = ("insufficient_system_resource", "network_error", "abort", "error")

_CACHED = (
    "usage.prompt_tokens_details.cached_tokens",
    "usage.prompt_cache_hit_tokens",  # DeepSeek
    "usage.cached_tokens",  # Moonshot
    "usage.num_cached_tokens",  # Mistral
    "timings.cache_n",  # llama.cpp
)
# The fields of a message that are for its reader. Any other map or list is for the provider.
_FOR_THE_READER = (
    *("role", "content", "refusal", "tool_calls", "function_call", "annotations", "citations"),
    *("audio", "images", "executed_tools", "logprobs", "token_ids"),
)
# Other plain fields, such as Groq's `channel`, describe one chunk, and are refused in a request.
_FOR_THE_PROVIDER = re.compile("reasoning|thinking|thought|signature|encrypted")
_STREAMED_TEXT = (*PLAIN_REASONING, "text", "thinking", "summary", "reasoning_text")


class ChatReader(StreamReader):
    """All that a message has for its provider's own use is gathered in one Thinking block."""

    def __init__(self, progress: Progress, taken_ids: set[str] | None = None) -> None:
        super().__init__(progress, taken_ids)
        self._finish_reason = ""
        self._refusal = ""
        self._text = ""
        self._native: Json = {}
        self._calls: list[RawCall] = []
        # By index: a call's place in that list, and the id that it came with.
        self._open_calls: dict[object, tuple[int, str]] = {}

    def take(self, chunk: Json) -> None:
        if chunk.get("usage"):
            self.progress.usage = _usage(chunk) or self.progress.usage
            self._take_bill(chunk["usage"])
        for choice in (chunk.get("choices") or [])[:1]:
            self._take_delta(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                self._finish_reason = str(reason)
        if reason := self._finish_reason:
            self.aborted = reason if reason in _ABORTS else ""
            stop: Stop = "refusal" if self._refusal else _STOPS.get(reason, "invalid")
            self.stop = None if self.aborted else stop
            if stop == "refusal":
                category = None if self._refusal or reason == "refusal" else reason
                self._explain_refusal(category, self._refusal)

    def blocks(self) -> list[RawBlock]:
        thinking = [Thinking(self._native)] if self._native else []
        return [*thinking, Text(self._text), *self._calls]

    def recover(self, event: Json) -> bool:
        if self.stop == "length" and "choices" in event:  # OpenRouter says it again, as an error
            del event["error"]
        elif call := _rejected_call(event.get("error")):
            fragment = {"index": len(self._calls), "type": "function", "function": call}
            event.clear()
            event |= _last_chunk("tool_calls", {"tool_calls": [fragment]})
        else:
            return False
        self.edited = True
        return True

    def closing_event(self) -> Json | None:
        """Snowflake gives no reason for the end. Usage comes last, so the reply is whole."""
        if self._finish_reason or not self.progress.usage:
            return None
        self.is_stop_guessed = True
        return _last_chunk("tool_calls" if self._calls else "stop", {})

    def _take_delta(self, delta: Json) -> None:
        content = delta.get("content") or ""
        native = {key: value for key, value in delta.items() if value and _is_native(key, value)}
        if isinstance(content, list):  # Mistral's, which holds its thinking too
            if thoughts := [part for part in content if part.get("type") == "thinking"]:
                native["content"] = thoughts
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        refusal = delta.get("refusal") or ""
        self._refusal += refusal
        self._text += content or refusal
        self.progress.received += size(content or refusal)
        if native:
            # A server may send the same words under two names, and they are counted once.
            plain = native.get("reasoning_content") or native.get("reasoning")
            words = plain if isinstance(plain, str) else Thinking(native).text
            self.progress.received += size(words)
            _merge(self._native, native)
        for fragment in delta.get("tool_calls") or []:
            self._take_call(fragment)

    def _take_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index = fragment.get("index")
        id = str(fragment.get("id") or "")
        name = str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        place, first_id = self._open_calls.get(index, (-1, ""))
        if place < 0 or (name and self._is_next(place, first_id, id, text)):
            place = len(self._calls)
            self._open_calls[index] = place, id
            self._calls.append(RawCall())
        call = self._calls[place]
        if id or not call.id:
            call.id = self._settle_id(fragment, "id", place)
        call.name = call.name or name
        call.arguments += text
        _merge(call.attached, attachments(fragment, *CALL_FIELDS))
        self.progress.received += size(text)

    def _is_next(self, place: int, first_id: str, id: str, arguments: str) -> bool:
        """Some servers give every call one index or none, and Gemini may give no ids either."""
        if id and first_id:
            return id != first_id
        return bool(arguments) and _is_json(self._calls[place].arguments)


def _is_native(key: str, value: object) -> bool:
    if key in _FOR_THE_READER:
        return False
    return isinstance(value, dict | list) or bool(_FOR_THE_PROVIDER.search(key))


def _merge(whole: Json, piece: Json) -> None:
    """Join one more piece of a streamed value to what came before."""
    for key, value in piece.items():
        before = whole.get(key)
        if isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            items = whole.setdefault(key, [])
            for place, item in enumerate(value):
                if not isinstance(item, dict):
                    items.append(item)
                    continue
                if place or not (items and _continues(items[-1], item)):
                    items.append({})
                _merge(items[-1], item)
        elif key in _STREAMED_TEXT and isinstance(value, str) and before:
            is_repeated = piece.get("signature") and value == before  # as LiteLLM ends a block
            whole[key] = before if is_repeated else before + value
        elif value or key not in whole:
            whole[key] = value


def _continues(before: Any, item: Json) -> bool:
    """Whether an item of a streamed list is more of the one before it. A signature ends one."""
    if not isinstance(before, dict) or before.get("signature") or "data" in item:
        return False
    names = ("type", "index", "id")
    is_same = all(item[name] == before[name] for name in names if name in item and name in before)
    return is_same and "type" in item and any(key in before for key in _STREAMED_TEXT)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _rejected_call(error: Any) -> Json | None:
    """Groq checks a call against its schema, and reports a bad one as an error of the request."""
    try:
        call = json.loads(error["failed_generation"])
        return {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    except (ValueError, LookupError, TypeError):
        return None


def _last_chunk(reason: str, delta: Json) -> Json:
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    return {"object": "chat.completion.chunk", "choices": [choice]}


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
