"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence

from orchestrator.messages import Message, Prompt, Reply, Result, Stop, Text, Thinking, Usage
from orchestrator.models.base import Progress
from orchestrator.models.formats.base import (
    RequestOptions,
    StreamReader,
    WireFormat,
    lowered,
    text_of,
    turns,
)
from orchestrator.models.reply import RawBlock, RawCall
from orchestrator.models.wire import Json, count, encode
from orchestrator.support.text import size

_INCOMPLETE: dict[str, Stop] = {"max_output_tokens": "length", "content_filter": "refusal"}


class _ResponsesReader(StreamReader):
    def __init__(self, progress: Progress) -> None:
        super().__init__(progress)
        self._output: list[Json] = []

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_item.done":
                self._output.append(event["item"])
            case "response.completed" | "response.incomplete":
                response = event["response"]
                self._output = self._output or response.get("output") or []
                self.progress.usage = _usage(response.get("usage"))
                why = (response.get("incomplete_details") or {}).get("reason")
                self.stop = _INCOMPLETE.get(why, "invalid") if why else "end"
            case _ if isinstance(delta := event.get("delta"), str):
                self.progress.received += size(delta)

    def blocks(self) -> Iterator[RawBlock]:
        for item in self._output:
            if item.get("type") == "message":
                yield Text(text_of(item.get("content")))
            elif item.get("type") == "reasoning":
                yield Thinking({"reasoning": text_of(item.get("summary"))})
            elif item.get("call_id"):
                # A custom tool takes free text, and one of OpenAI's own takes an action.
                given = item.get("arguments") or item.get("action") or {"input": item.get("input")}
                arguments = given if isinstance(given, str) else encode(given).decode()
                yield RawCall(str(item["call_id"]), item.get("name") or item["type"], arguments)


class OpenAIResponses(WireFormat):
    """The Responses format, in which a reply is several items. Only external agents use it."""

    path = "/v1/responses"
    history_key = "input"
    reader = _ResponsesReader

    def write_items(self, messages: Sequence[Message]) -> list[Json]:
        return list(_items(messages))

    def read_item(self, item: Json) -> Iterator[Prompt | Result]:
        if str(item.get("type")).endswith("_output"):
            yield Result(str(item.get("call_id")), text_of(item.get("output")))
        elif item.get("role") == "user":
            yield Prompt(text_of(item.get("content")))

    def is_reply(self, item: Json) -> bool:
        kind = str(item.get("type"))
        return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")

    def as_events(self, whole: Json) -> Iterator[Json]:
        yield {"type": f"response.{whole['status']}", "response": whole}

    def error_in(self, event: Json) -> Json | None:
        if event.get("type") == "response.failed":
            return event.get("response")
        return super().error_in(event)

    def limit_reply(self, body: Json, max_tokens: int, options: RequestOptions) -> None:
        body["max_output_tokens"] = lowered(body.get("max_output_tokens"), max_tokens)


def _items(messages: Sequence[Message]) -> Iterator[Json]:
    """Reasoning is left out: the API takes it back only together with the ids of what followed."""
    for turn in turns(messages):
        if isinstance(turn, Prompt):
            yield {"role": "user", "content": turn.text}
        elif isinstance(turn, Reply):
            if turn.text:
                yield {"role": "assistant", "content": turn.text}
            for call in turn.calls:
                what = {"name": call.name, "arguments": encode(call.arguments).decode()}
                yield {"type": "function_call", "call_id": call.id, **what}
        else:
            for result in turn:
                yield {
                    "type": "function_call_output",
                    "call_id": result.call,
                    "output": result.text,
                }


def _usage(usage: object) -> Usage | None:
    if not (prompt := count(usage, "input_tokens")):
        return None
    read = min(prompt, count(usage, "input_tokens_details.cached_tokens") or 0)
    written = min(prompt - read, count(usage, "input_tokens_details.cache_write_tokens") or 0)
    return Usage(
        input=prompt - read - written,
        cache_read=read,
        cache_write=written,
        output=count(usage, "output_tokens") or 0,
        thinking=count(usage, "output_tokens_details.reasoning_tokens"),
    )
