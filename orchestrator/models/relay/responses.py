"""OpenAI's Responses."""

from collections.abc import Iterator, Sequence

from orchestrator.messages import Message, Prompt, Reply, Result, Stop, Text, Thinking, Usage
from orchestrator.models.base import Progress
from orchestrator.models.draft import Draft, DraftCall, StreamReader
from orchestrator.models.relay.format import lowered, text_of
from orchestrator.models.wire import Json, count, encode, turns
from orchestrator.support.text import size

_INCOMPLETE: dict[str, Stop] = {"max_output_tokens": "length", "content_filter": "refusal"}


class Responses:
    history = "input"

    def reader(self, progress: Progress) -> StreamReader:
        return _Reader(progress)

    def as_events(self, whole: Json) -> Iterator[Json]:
        yield {"type": f"response.{whole['status']}", "response": whole}

    def is_reply(self, item: Json) -> bool:
        kind = str(item.get("type"))
        return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")

    def heard(self, item: Json) -> Iterator[Prompt | Result]:
        if str(item.get("type")).endswith("_output"):
            yield Result(str(item.get("call_id")), text_of(item.get("output")))
        elif item.get("role") == "user":
            yield Prompt(text_of(item.get("content")))

    def items(self, messages: Sequence[Message]) -> list[Json]:
        return list(_items(messages))

    def limit(self, body: Json, max_tokens: int, official: bool) -> None:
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


class _Reader:
    def __init__(self, progress: Progress) -> None:
        self.stop: Stop | None = None
        self._progress = progress
        self._output: list[Json] = []

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_item.done":
                self._output.append(event["item"])
            case "response.completed" | "response.incomplete":
                response = event["response"]
                self._output = self._output or response.get("output") or []
                self._progress.usage = _usage(response.get("usage"))
                why = (response.get("incomplete_details") or {}).get("reason")
                self.stop = _INCOMPLETE.get(why, "invalid") if why else "end"
            case _ if isinstance(delta := event.get("delta"), str):
                self._progress.received += size(delta)

    def drafts(self) -> Iterator[Draft]:
        for item in self._output:
            if item.get("type") == "message":
                yield Text(text_of(item.get("content")))
            elif item.get("type") == "reasoning":
                yield Thinking({"reasoning": text_of(item.get("summary"))})
            elif item.get("call_id"):
                # A custom tool takes free text, and one of OpenAI's own takes an action.
                given = item.get("arguments") or item.get("action") or {"input": item.get("input")}
                arguments = given if isinstance(given, str) else encode(given).decode()
                yield DraftCall(str(item["call_id"]), item.get("name") or item["type"], arguments)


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
