"""OpenAI's Responses, with nothing stored on the server."""

import json
import uuid
from collections.abc import Iterator

from tests.fakes.answers import HttpError, Piece, Turn
from tests.fakes.cache import Prefix
from tests.fakes.openai_format import OpenAIFormat
from tests.fakes.seen import Bill, Seen, tokens
from tests.fakes.wire_format import Json, Reading, Refused, fragments

_CALLS = ("function_call", "custom_tool_call")


class ResponsesFormat(OpenAIFormat):
    path = "/v1/responses"

    def read(self, seen: Seen, window: int) -> Reading:
        body, items = seen.body, seen.body["input"]
        entries = [entry for item in items for entry in _entries(item)]
        system = [text for role, text in entries if role in ("system", "developer")]
        seen.system = "\n".join(filter(None, [body.get("instructions"), *system]))
        tools = [tool for holder in (body, *items) for tool in holder.get("tools", [])]
        seen.tools = [one.get("name", "") for tool in tools for one in tool.get("tools", [tool])]
        entries = [entry for entry in entries if entry[0] not in ("system", "developer")]
        # One reply can be several items.
        pairs = zip([None, *entries], entries, strict=False)
        seen.read([entry for before, entry in pairs if entry != before or entry[0] != "assistant"])
        _check_calls(items)
        for name in ("max_tokens", "messages"):
            if name in body:
                raise Refused(f"Unknown parameter: '{name}'.")

        prefixes = [Prefix(body["model"], 0)]
        for part in (body.get("tools"), body.get("instructions"), *items):
            prefixes.append(prefixes[-1].then(part, tokens(json.dumps(part)), "1h"))
        if prefixes[-1].tokens > window:
            message = "Your input exceeds the context window of this model."
            raise Refused(HttpError(400, message, code="context_length_exceeded"))
        if (asked := body.get("max_output_tokens", window)) < 16:
            raise Refused("Invalid 'max_output_tokens': integer below minimum value.")
        return Reading(prefixes, asked)

    def frame(self, event: Json) -> str:
        if "error" in event:
            event = {"type": "response.failed", "response": {"status": "failed", **event}}
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"

    def opening(self, seen: Seen) -> Json:
        return {"type": "response.created", "response": {"id": "resp_fake"}}

    def content(self, seen: Seen, reading: Reading, turn: Turn) -> Iterator[Json]:
        for index, piece in enumerate(turn.pieces):
            item = _item(piece)
            yield {"type": "response.output_item.added", "output_index": index, "item": item}
            if piece.kind == "call":
                kind = "response.function_call_arguments.delta"
                yield from ({"type": kind, "delta": part} for part in fragments(piece.text))
            if piece.whole or piece.kind == "text":
                yield {"type": "response.output_item.done", "output_index": index, "item": item}

    def closing(self, seen: Seen, turn: Turn, bill: Bill) -> Iterator[str]:
        usage = {
            "input_tokens": bill.context,
            "input_tokens_details": {"cached_tokens": bill.cache_read},
            "output_tokens": bill.output,
            "output_tokens_details": {"reasoning_tokens": bill.thinking},
            "total_tokens": bill.tokens,
        }
        status = "incomplete" if turn.stop == "length" else "completed"
        details = {"reason": "max_output_tokens"} if turn.stop == "length" else None
        response = {"id": "resp_fake", "status": status, "incomplete_details": details}
        yield self.frame({"type": f"response.{status}", "response": response | {"usage": usage}})


def _item(piece: Piece) -> Json:
    id = uuid.uuid4().hex
    if piece.kind == "text":
        content = [{"type": "output_text", "text": piece.text, "annotations": []}]
        return {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": content}
    if piece.kind == "thinking":
        summary = [{"type": "summary_text", "text": piece.text}]
        return {"type": "reasoning", "id": f"rs_{id}", "summary": summary, "encrypted_content": id}
    namespace, _, name = piece.name.rpartition(".")
    call = {"call_id": piece.id, "name": name} | ({"namespace": namespace} if namespace else {})
    if piece.text.startswith("{"):
        return {"type": "function_call", "id": f"fc_{id}", "arguments": piece.text, **call}
    return {"type": "custom_tool_call", "id": f"ctc_{id}", "input": piece.text, **call}


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)


def _entries(item: Json) -> Iterator[tuple[str, str]]:
    kind = item.get("type", "message")
    if kind in _CALLS or item.get("role") == "assistant":
        yield "assistant", ""
    elif kind.endswith("_output"):
        yield "tool", _text(item["output"])
    elif kind == "message":
        yield item["role"], _text(item["content"])


def _check_calls(items: list[Json]) -> None:
    made = {item["call_id"] for item in items if item.get("type") in _CALLS}
    answered = {item["call_id"] for item in items if item.get("type", "").endswith("_output")}
    for id in made - answered:
        raise Refused(f"No tool output found for function call {id}.")
    for id in answered - made:
        raise Refused(f"No tool call found for function call output with call_id {id}.")
