"""Chat completions: OpenAI, and the servers that follow it, such as vLLM and DeepSeek."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from orchestrator.journal.state.raw_request import Item, decoded
from orchestrator.journal.state.thread import images_in
from orchestrator.messages import Call, Message, Prompt, Reply, Result, Text, Thinking
from orchestrator.models.base import ModelRequest, Ttl
from orchestrator.models.formats.base import (
    RequestOptions,
    WireFormat,
    attachments,
    cache_mark,
    data_url,
    lowered,
    text_of,
    turns,
    with_lifetime,
)
from orchestrator.models.formats.chat_reader import CALL_FIELDS, PLAIN_REASONING, ChatReader
from orchestrator.models.profiles import ModelProfile
from orchestrator.models.wire import OUTPUT_LIMITS, Json, encode
from orchestrator.support import templates

# What Google says to send with a call that Gemini did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# An agent reads these, and decides for itself whether to send them back.
_AGENTS_OWN = frozenset({"content", *PLAIN_REASONING})
_ROLE_FIRST = re.compile(rb'\{"role":"(\w+)"')
_HAS_REASONING = re.compile(rb'"reasoning_content":"')

History = list[Any]  # of Json, or of Item where an external agent wrote it


class OpenAIChat(WireFormat):
    """The chat completions format."""

    path = "/v1/chat/completions"
    family = "openai"
    history_key = "messages"
    reader = ChatReader

    def marks_cache(self, profile: ModelProfile) -> bool:
        return profile.is_claude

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
        items = _items(request.messages, request.images, options.profile.needs_reasoning_with_calls)
        body["messages"] = _as_required([*system, *items], options.profile)
        if options.cache_ttl:
            _mark_cache(body["messages"], options.cache_ttl)
        return body

    def write_items(self, messages: Sequence[Message]) -> list[Json]:
        return list(_items(messages, Path(), needs_reasoning=False))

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

    def adapt(self, body: Json, request: ModelRequest, options: RequestOptions) -> None:
        if options.profile.needs_reasoning_with_calls:
            _restore_reasoning(body["messages"], request.messages)
        body["messages"] = _as_required(_restored(body["messages"], request), options.profile)

    def encode_forwarded(self, body: Json, options: RequestOptions) -> bytes:
        content = encode(body)
        if not options.profile.is_claude:
            return content
        if marked := with_lifetime(content, options.cache_ttl):
            return marked
        if not options.cache_ttl:
            return content
        _mark_cache(body["messages"], options.cache_ttl)
        return encode(body)

    def is_unrequested(self, event: Json, settings: Json) -> bool:
        is_usage = bool(event.get("usage")) and event.get("choices") == []
        return is_usage and not settings.get("stream_options")


def _limit_name(options: RequestOptions) -> str:
    """OpenAI's reasoning models refuse the old name; other servers may ignore the new one."""
    is_new = options.at_openai or options.profile.refuses_max_tokens
    return "max_completion_tokens" if is_new else "max_tokens"


def _items(thread: Sequence[Message], images: Path, needs_reasoning: bool) -> Iterator[Json]:
    for turn in turns(thread):
        if isinstance(turn, Reply):
            yield _assistant(turn, needs_reasoning)
        elif isinstance(turn, Prompt):
            yield {"role": "user", "content": turn.text}
        else:
            for result in turn:
                yield {"role": "tool", "tool_call_id": result.call, "content": result.text}
            if urls := [data_url(images, image) for image in images_in(turn)]:
                # A tool's message can hold only text.
                words = {"type": "text", "text": templates.message("tools/view", "follows")}
                pictures = ({"type": "image_url", "image_url": {"url": url}} for url in urls)
                yield {"role": "user", "content": [words, *pictures]}


def _assistant(reply: Reply, needs_reasoning: bool) -> Json:
    native: Json = {}
    texts = []
    calls = []
    for block in reply.blocks:
        if isinstance(block, Text):
            texts.append(block.text)
        elif isinstance(block, Call):
            function = {"name": block.name, "arguments": encode(block.arguments).decode()}
            calls.append(
                {"id": block.id, "type": "function", "function": function, **block.attached}
            )
        elif "type" not in block.native:  # which would make it a block of another format
            native |= block.native
    text = "\n".join(texts)
    message: Json = {"role": "assistant", "content": text, **native}
    if text and "content" in native:  # Mistral's thinking is a part of the content
        message["content"] = [*native["content"], {"type": "text", "text": text}]
    if calls:
        message["tool_calls"] = calls
        if needs_reasoning:
            message.setdefault("reasoning_content", "")
    return message


def _fields(item: Item | Json) -> Json:
    return item if isinstance(item, dict) else decoded(item)


def _role(item: Item | Json) -> object:
    """Most agents write the role first, and then a long result need not be decoded."""
    if not isinstance(item, dict) and (found := _ROLE_FIRST.match(item)):
        return found[1].decode()
    return _fields(item).get("role")


def _calls(message: Json) -> list[Json]:
    calls = message.get("tool_calls")
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def _attached_by_call(request: ModelRequest) -> dict[str, tuple[Json, Json]]:
    """By a call's id: what the provider attached to its message, and to the call itself."""
    found = {}
    for reply in request.messages:
        if not (isinstance(reply, Reply) and reply.origin):
            continue
        native: Json = {}
        for block in reply.blocks:
            if isinstance(block, Call):
                if native or block.attached:
                    found[block.id] = native, block.attached
            elif isinstance(block, Thinking) and not _AGENTS_OWN.issuperset(block.native):
                is_stale = request.is_rewritten and block.is_signed
                native = {} if is_stale else attachments(block.native, *_AGENTS_OWN)
    return found


def _restored(history: History, request: ModelRequest) -> History:
    """An agent's history, with the attachments that it did not know to send back."""
    attached = _attached_by_call(request)
    for place, item in enumerate(history if attached else ()):
        if _role(item) == "assistant":
            message = history[place] = _fields(item)
            for call in _calls(message):
                if found := attached.get(str(call.get("id"))):
                    message |= found[0]
                    call |= found[1]
    return history


def _restore_reasoning(history: History, thread: Sequence[Message]) -> None:
    """Put back the plain reasoning that an agent dropped from its messages with calls."""
    replies: dict[str, Reply] = {}  # by the id of a call
    for place, item in enumerate(history):
        if _role(item) != "assistant" or (
            not isinstance(item, dict) and _HAS_REASONING.search(item)
        ):
            continue
        message = _fields(item)
        if (calls := _calls(message)) and not message.get("reasoning_content"):
            replies = replies or {c.id: r for r in thread if isinstance(r, Reply) for c in r.calls}
            reply = replies.get(str(calls[0].get("id")))
            written = _assistant(reply, needs_reasoning=True) if reply else {}
            history[place] = message | {"reasoning_content": written.get("reasoning_content", "")}


def _as_required(history: History, profile: ModelProfile) -> History:
    """With what this model demands of a history, whoever wrote it."""
    for place, item in enumerate(history if profile.needs_signed_calls else ()):
        if _role(item) == "assistant" and (calls := _calls(message := _fields(item))):
            first = calls[0]
            is_signed = first.get("extra_content") or attachments(first, *CALL_FIELDS)
            if not (is_signed or "reasoning_details" in message):
                first["extra_content"] = _NO_SIGNATURE
                history[place] = message
    if profile.needs_reply_after_results:
        roles = [*map(_role, history)]
        reply = {"role": "assistant", "content": templates.message("model", "after_results")}
        for place in reversed(range(1, len(history))):
            if roles[place] == "user" and roles[place - 1] == "tool":
                history.insert(place, reply)
    return history


def _mark_cache(history: History, ttl: Ttl) -> None:
    """Mark the end, where the last request ended, and the system prompt, which outlives a wipe."""
    places = range(len(history) - 1, 0, -1)
    last_reply = next((n for n in places if _role(history[n]) == "assistant"), 1)
    for place in {0, last_reply - 1, len(history) - 1}:
        message = _fields(history[place])
        content = message.get("content")
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if content and isinstance(parts, list) and isinstance(parts[-1], dict):
            marked = parts[-1] | {"cache_control": cache_mark(ttl)}
            history[place] = message | {"content": [*parts[:-1], marked]}
