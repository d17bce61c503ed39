"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.messages import Message, Prompt, Reply, Result, Stop, Text, Thinking, Usage
from orchestrator.models.base import ModelRequest, Progress
from orchestrator.models.formats.base import (
    RequestOptions,
    StreamReader,
    WireFormat,
    attachments,
    data_url,
    lowered,
    text_of,
    turns,
)
from orchestrator.models.reply import RawBlock, RawCall
from orchestrator.models.wire import Json, count, encode
from orchestrator.support.text import size

_INCOMPLETE: dict[str, Stop] = {"max_output_tokens": "length", "content_filter": "refusal"}
_SHORTEST_LIMIT = 16


class _ResponsesReader(StreamReader):
    def __init__(self, progress: Progress, taken_ids: set[str] | None = None) -> None:
        super().__init__(progress, taken_ids)
        self._output: list[Json] = []

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_item.added" | "response.output_item.done" as kind:
                self._settle_call(event["item"], event.get("output_index", len(self._output)))
                if kind.endswith("done"):  # until then, its encrypted content is partial
                    self._output.append(event["item"])
            case "response.completed" | "response.incomplete":
                self._finish(event["response"])
            case _ if isinstance(delta := event.get("delta"), str):
                self.progress.received += size(delta)

    def blocks(self) -> Iterator[RawBlock]:
        for item in self._output:
            if item.get("type") == "message":
                yield Text(_words(item), attachments(item, "type", "role", "content"))
            elif item.get("type") == "reasoning":
                yield Thinking(attachments(item, "status"))
            elif item.get("call_id"):
                # A custom tool takes free text, and one of OpenAI's own takes an action.
                given = item.get("arguments", item.get("action") or {"input": item.get("input")})
                arguments = given if isinstance(given, str) else encode(given).decode()
                attached = attachments(item, "call_id", "name", "arguments", "status")
                name = str(item.get("name", item["type"]) or "")
                yield RawCall(item["call_id"], name, arguments, attached)

    def _settle_call(self, item: Json, place: object) -> None:
        if "call_id" in item or item.get("type") == "function_call":
            self._settle_id(item, "call_id", place)

    def _finish(self, response: Json) -> None:
        output = response.get("output") or []
        if len(output) == len(self._output) or not self._output:
            for place, item in enumerate(output):
                self._settle_call(item, place)
        self._output = self._output or output
        self.progress.usage = _usage(response.get("usage"))
        self._take_bill(response.get("usage"))
        why = (response.get("incomplete_details") or {}).get("reason")
        self.stop = _INCOMPLETE.get(why, "invalid") if why else "end"
        refusals = [part["refusal"] for part in _parts(self._output) if part.get("refusal")]
        if refusals or self.stop == "refusal":
            self.stop = "refusal"
            self._explain_refusal(why, " ".join(refusals))


def _parts(items: list[Json]) -> Iterator[Json]:
    contents = (item.get("content") for item in items)
    return (part for parts in contents if isinstance(parts, list) for part in parts)


def _words(message: Json) -> str:
    refusals = [part["refusal"] for part in _parts([message]) if part.get("refusal")]
    return "\n".join(refusals) or text_of(message.get("content"))


class OpenAIResponses(WireFormat):
    """The Responses format, in which a reply is several items. Nothing is stored at the server."""

    path = "/v1/responses"
    family = "openai"
    history_key = "input"
    reader = _ResponsesReader

    def write_body(self, request: ModelRequest, options: RequestOptions) -> Json:
        body: Json = {
            "model": options.spec.name,
            "max_output_tokens": max(request.max_tokens, _SHORTEST_LIMIT),
            "stream": True,
            "store": False,
        }
        if not options.profile.never_reasons:
            body["include"] = ["reasoning.encrypted_content"]
        if options.spec.effort:
            body["reasoning"] = {"effort": options.spec.effort}
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.schema,
                    "strict": False,  # or every argument would be required
                }
                for tool in request.tools
            ]
        if request.system.strip():
            body["instructions"] = request.system
        body["input"] = list(_items(request.messages, request.images))
        return body

    def write_items(self, messages: Sequence[Message]) -> list[Json]:
        return list(_items(messages, Path()))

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


def _items(messages: Sequence[Message], images: Path) -> Iterator[Json]:
    for turn in turns(messages):
        if isinstance(turn, Prompt):
            yield {"role": "user", "content": turn.text}
        elif isinstance(turn, Reply):
            yield from _reply_items(turn)
        else:
            for result in turn:
                yield {
                    "type": "function_call_output",
                    "call_id": result.call,
                    "output": _output(result, images),
                }


def _output(result: Result, images: Path) -> str | list[Json]:
    pictures = [
        {"type": "input_image", "image_url": data_url(images, image), "detail": "auto"}
        for image in result.images
    ]
    return [{"type": "input_text", "text": result.text}, *pictures] if pictures else result.text


def _reply_items(reply: Reply) -> Iterator[Json]:
    """The API takes a reasoning item and the ids of what followed it only together."""
    keeps_ids = True
    for block in reply.blocks:
        if isinstance(block, Thinking):
            native = block.native
            # An item that holds no reasoning refers to one that the server has not stored.
            is_whole = native.get("encrypted_content") or native.get("content")
            if keeps_ids := native.get("type") == "reasoning" and bool(is_whole):
                yield native
            continue
        if isinstance(block, Text):
            item: Json = {"role": "assistant", "content": block.text}
            if keeps_ids and "id" in block.attached:
                part = {"type": "output_text", "text": block.text, "annotations": []}
                item = {**block.attached, "type": "message", "role": "assistant", "content": [part]}
            else:
                item |= attachments(block.attached, "id", "status")
        else:
            arguments = encode(block.arguments).decode()
            item = {"call_id": block.id, "name": block.name, "arguments": arguments}
            # A call of an external agent's other kinds of tool goes back as a function's.
            if block.attached.get("type") == "function_call":
                item |= block.attached if keeps_ids else attachments(block.attached, "id")
            else:
                item["type"] = "function_call"
        yield item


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
