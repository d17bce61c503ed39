"""OpenAI's Responses, with nothing stored on the server."""

import json
import uuid
from collections.abc import Iterator

from tests.fakes.answers import HttpError, Piece, Turn
from tests.fakes.cache import Prefix
from tests.fakes.openai_format import OpenAIFormat
from tests.fakes.seen import Bill, Seen, tokens
from tests.fakes.wire_format import Json, Reading, Refused, fragments, seal

_CALLS = ("function_call", "custom_tool_call")
_DELTAS = {
    "thinking": "response.reasoning_summary_text.delta",
    "text": "response.output_text.delta",
    "call": "response.function_call_arguments.delta",
}
_PHASES = ("msg_commentary", "msg_final_answer")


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
        _check_reasoning(body)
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
        phase = "commentary" if turn.stop == "calls" else "final_answer"
        reasoning = ""  # the id of the item that the next one is tied to
        for index, piece in enumerate(turn.pieces):
            item = _item(piece, phase, reasoning)
            reasoning = item["id"] if piece.kind == "thinking" else ""
            begun = dict(item)
            if reasoning and "reasoning.encrypted_content" in seen.body.get("include", []):
                item["encrypted_content"] = f"{reasoning}.{seal(reasoning, seen.body['model'])}"
                begun["encrypted_content"] = item["encrypted_content"][:20]
            yield {"type": "response.output_item.added", "output_index": index, "item": begun}
            delta = {"type": _DELTAS[piece.kind], "output_index": index, "summary_index": 0}
            yield from (delta | {"delta": part} for part in fragments(piece.text))
            if not turn.fault:
                yield {"type": "response.output_item.done", "output_index": index, "item": item}

    def closing(self, seen: Seen, turn: Turn, bill: Bill) -> Iterator[str]:
        usage = {
            "input_tokens": bill.context,
            "input_tokens_details": {"cached_tokens": bill.cache_read},
            "output_tokens": bill.output,
            "output_tokens_details": {"reasoning_tokens": bill.thinking},
            "total_tokens": bill.tokens,
        }
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(turn.stop)
        status = "incomplete" if reason else "completed"
        details = reason and {"reason": reason}
        response = {"id": "resp_fake", "status": status, "incomplete_details": details}
        yield self.frame({"type": f"response.{status}", "response": response | {"usage": usage}})


def _item(piece: Piece, phase: str, reasoning: str) -> Json:
    """Its id tells what must come back with it."""
    id = uuid.uuid4().hex[:12] + (reasoning and f"_after_{reasoning}")
    if piece.kind == "text":
        content = [{"type": "output_text", "text": piece.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{phase}_{id}", "role": "assistant"}
        return message | {"content": content, "phase": phase}
    if piece.kind == "thinking":
        summary = [{"type": "summary_text", "text": piece.text}]
        return {"type": "reasoning", "id": f"rs_{id}", "summary": summary}
    namespace, _, name = piece.name.rpartition(".")
    call = {"call_id": piece.id, "name": name} | ({"namespace": namespace} if namespace else {})
    if piece.name != "exec":  # Codex's one tool that takes free text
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


def _check_reasoning(body: Json) -> None:
    if body["model"].startswith("gpt-4") and ("reasoning" in body or body.get("include")):
        raise Refused("Encrypted content is not supported with this model.")
    items = body["input"]
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        id = item.get("id") or ""
        if item.get("type") == "reasoning":
            _check_reasoning_item(body, item, after)
        elif "_after_" in id and not id.endswith(f"_after_{before.get('id')}"):
            raise Refused(f"Item '{id}' was provided without its required 'reasoning' item.")
        if id.startswith(_PHASES) and not id.startswith(f"msg_{item.get('phase')}"):
            raise Refused(f"Item '{id}' was provided without its 'phase'.")


def _check_reasoning_item(body: Json, item: Json, after: Json) -> None:
    id = item.get("id")
    if encrypted := item.get("encrypted_content"):
        content, _, proof = encrypted.partition(".")
        if proof != seal(content, body["model"]):
            raise Refused(f"The encrypted content for item {id} could not be verified.")
    elif id and body.get("store") is False:
        raise Refused(f"Item with id '{id}' not found. Items are not persisted without `store`.")
    if id and not after.get("id"):
        raise Refused(f"Item '{id}' was provided without its required following item.")


def _check_calls(items: list[Json]) -> None:
    ids = [item["call_id"] for item in items if item.get("type") in _CALLS]
    made = set(ids)
    if len(made) < len(ids) or "" in made:
        raise Refused("Invalid 'call_id': it is empty, or was used before.")
    answered = {item["call_id"] for item in items if item.get("type", "").endswith("_output")}
    for id in made - answered:
        raise Refused(f"No tool output found for function call {id}.")
    for id in answered - made:
        raise Refused(f"No tool call found for function call output with call_id {id}.")
