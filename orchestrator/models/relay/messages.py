"""Anthropic's Messages."""

from collections.abc import Iterator, Sequence

from orchestrator.messages import Message, Prompt, Result
from orchestrator.models import anthropic
from orchestrator.models.base import Progress
from orchestrator.models.draft import StreamReader
from orchestrator.models.relay.format import lowered, text_of
from orchestrator.models.wire import Json

_LEAST_THINKING = 1024


class Messages:
    history = "messages"

    def reader(self, progress: Progress) -> StreamReader:
        return anthropic.MessagesReader(progress)

    def as_events(self, whole: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": whole}
        for index, block in enumerate(whole["content"]):
            yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "message_delta", "delta": whole}

    def is_reply(self, item: Json) -> bool:
        return item.get("role") == "assistant"

    def heard(self, item: Json) -> Iterator[Prompt | Result]:
        content = item.get("content") if item.get("role") == "user" else []
        for block in content if isinstance(content, list) else [{"text": content}]:
            if isinstance(block, dict) and "tool_use_id" in block:
                failed = bool(block.get("is_error"))
                yield Result(str(block["tool_use_id"]), text_of(block.get("content")), failed)
            else:
                yield Prompt(text_of([block]))

    def items(self, messages: Sequence[Message]) -> list[Json]:
        return anthropic.written(messages)

    def limit(self, body: Json, max_tokens: int, official: bool) -> None:
        most = body["max_tokens"] = lowered(body.get("max_tokens"), max_tokens)
        thinking = body.get("thinking")
        if isinstance(thinking, dict) and "budget_tokens" in thinking:  # must be under max_tokens
            body["thinking"] = thinking | {
                "budget_tokens": lowered(thinking["budget_tokens"], most - 1)
            }
            if most <= _LEAST_THINKING:
                del body["thinking"]
