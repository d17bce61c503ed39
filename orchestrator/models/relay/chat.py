"""OpenAI's chat completions."""

from collections.abc import Iterator, Sequence

from orchestrator.messages import Message, Prompt, Result
from orchestrator.models import openai
from orchestrator.models.base import Progress
from orchestrator.models.draft import StreamReader
from orchestrator.models.relay.format import lowered, text_of
from orchestrator.models.wire import OUTPUT_LIMITS, Json


class Chat:
    history = "messages"

    def reader(self, progress: Progress) -> StreamReader:
        return openai.ChatReader(progress)

    def as_events(self, whole: Json) -> Iterator[Json]:
        yield whole | {"choices": [one | {"delta": one["message"]} for one in whole["choices"]]}

    def is_reply(self, item: Json) -> bool:
        return item.get("role") == "assistant"

    def heard(self, item: Json) -> Iterator[Prompt | Result]:
        if item.get("role") == "tool":
            yield Result(str(item.get("tool_call_id")), text_of(item.get("content")))
        elif item.get("role") == "user":
            yield Prompt(text_of(item.get("content")))

    def items(self, messages: Sequence[Message]) -> list[Json]:
        return list(openai.written(messages))

    def limit(self, body: Json, max_tokens: int, official: bool) -> None:
        for name in OUTPUT_LIMITS:
            max_tokens = lowered(body.pop(name, None), max_tokens)
        body[openai.limit_name(official)] = max_tokens
        if body.get("stream"):
            body["stream_options"] = {"include_usage": True}
