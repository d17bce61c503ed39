"""Anthropic's Messages API: reading a request, and streaming a reply."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import replace

from tests.fakes.answers import HttpError, Piece, Turn
from tests.fakes.anthropic_rules import (
    Merged,
    blocks_of,
    check_block,
    check_breakpoints,
    check_thinking,
    check_turns,
    merge,
)
from tests.fakes.cache import Prefix
from tests.fakes.seen import Bill, Seen, tokens
from tests.fakes.wire_format import Json, Reading, Refused, fragments, text_of

MAX_OUTPUT = 128_000

_FIELDS = {
    *("model", "max_tokens", "messages", "system", "tools", "tool_choice", "stream", "thinking"),
    *("cache_control", "output_config", "metadata", "service_tier", "speed", "stop_sequences"),
    *("container", "context_management", "diagnostics", "inference_geo"),
}
_STOPS = {
    "end": "end_turn",
    "calls": "tool_use",
    "length": "max_tokens",
    "window": "model_context_window_exceeded",
    "pause": "pause_turn",
    "invalid": "schema_enforcement_failed",
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class AnthropicFormat:
    api = "anthropic"
    path = "/v1/messages"
    look_back = 20
    bills_cache_writes = True

    def __init__(self) -> None:
        self._paused: set[str] = set()  # requests whose reply may come back as the last turn

    def bad_key(self) -> HttpError:
        return HttpError(401, "invalid x-api-key")

    def unknown_model(self, name: str) -> HttpError:
        return HttpError(404, f"model: {name}")

    def error_body(self, error: HttpError) -> Json:
        kind = error.type or _ERROR_TYPES.get(error.status, "api_error")
        details = {"details": {"error_code": error.code}} if error.code else {}
        return {
            "type": "error",
            "error": {"type": kind, "message": error.message, **details},
            "request_id": "req_fake",
        }

    def read(self, seen: Seen, window: int) -> Reading:
        body = seen.body
        seen.system = text_of(body.get("system"))
        seen.tools = [tool["name"] for tool in body.get("tools", [])]
        seen.read([entry for message in body["messages"] for entry in _entries(message)])
        if unknown := sorted(body.keys() - _FIELDS):
            raise Refused(f"{unknown[0]}: Extra inputs are not permitted")
        if not 1 <= body["max_tokens"] <= MAX_OUTPUT:
            raise Refused(f"max_tokens: {body['max_tokens']} is not between 1 and {MAX_OUTPUT}")
        check_thinking(body["model"], body.get("thinking"))
        turns = merge(body["messages"])
        check_turns(turns)
        prefixes = _prefixes(body, turns)
        before_last_turn = prefixes[-len(turns[-1].blocks) - 1]
        if turns[-1].role == "assistant" and before_last_turn.digest not in self._paused:
            raise Refused(
                "This model does not support assistant message prefill. "
                "The conversation must end with a user message."
            )
        if (size := prefixes[-1].tokens) > window:
            raise Refused(HttpError(400, f"prompt is too long: {size} tokens > {window} maximum"))
        return Reading(prefixes, body["max_tokens"])

    def frame(self, event: Json) -> str:
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"

    def opening(self, seen: Seen) -> Json:
        bill = seen.usage
        usage = {
            "input_tokens": bill.input,
            "cache_read_input_tokens": bill.cache_read,
            "cache_creation_input_tokens": bill.cache_write,
            "cache_creation": {
                "ephemeral_5m_input_tokens": bill.cache_write - bill.cache_write_1h,
                "ephemeral_1h_input_tokens": bill.cache_write_1h,
            },
            "output_tokens": bill.output,
        }
        message = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "content": [],
        }
        return {
            "type": "message_start",
            "message": message | {"model": seen.body["model"], "stop_reason": None, "usage": usage},
        }

    def content(self, seen: Seen, reading: Reading, turn: Turn) -> Iterator[Json]:
        before = reading.prefixes[-1]
        if turn.stop in ("pause", "pause_turn"):
            self._paused.add(before.digest)
        yield {"type": "ping"}
        for index, piece in enumerate(turn.pieces):
            start, deltas = _block(piece, before)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            if not turn.fault:
                yield {"type": "content_block_stop", "index": index}

    def closing(self, seen: Seen, turn: Turn, bill: Bill) -> Iterator[str]:
        delta = {"stop_reason": _STOPS.get(turn.stop, turn.stop), "stop_sequence": None}
        delta["stop_details"] = turn.stop_details
        usage = {
            "input_tokens": None,
            "output_tokens": bill.output,
            "output_tokens_details": {"thinking_tokens": bill.thinking},
        }
        yield self.frame({"type": "message_delta", "delta": delta, "usage": usage})
        yield self.frame({"type": "message_stop"})


def _entries(message: Json) -> Iterator[tuple[str, str]]:
    if message["role"] == "assistant":
        yield "assistant", ""
        return
    for block in blocks_of(message["content"]) if message["role"] == "user" else ():
        if block["type"] == "tool_result":
            yield "tool", text_of(block.get("content"))
        elif block["type"] == "text":
            yield "user", block["text"]


def _prefixes(body: Json, turns: list[Merged]) -> list[Prefix]:
    """Every prefix of the request, checking each thinking block against the one before it."""
    system = blocks_of(body.get("system") or [])
    for block in system:
        check_block("system", block)
    parts = [Merged("tools", "tools", body.get("tools", [])), Merged("system", "system", system)]
    prefixes = [Prefix(body["model"], 0)]
    for part in parts + turns:
        for block in part.blocks:
            if block.get("type") == "thinking":
                _check_signature(part.at, block, prefixes[-1])
            bare = {key: value for key, value in block.items() if key != "cache_control"}
            mark = block.get("cache_control")
            ttl = mark.get("ttl", "5m") if mark else None
            prefixes.append(prefixes[-1].then([part.role, bare], _size(bare), ttl))
    if (mark := body.get("cache_control")) and not prefixes[-1].ttl:
        prefixes[-1] = replace(prefixes[-1], ttl=mark.get("ttl", "5m"))
    check_breakpoints([prefix.ttl for prefix in prefixes if prefix.ttl])
    return prefixes


def _size(block: Json) -> int:
    match block.get("type"):
        case "text" | "thinking" as kind:
            return tokens(block[kind])
        case "tool_use":
            return tokens(json.dumps(block["input"]))
        case "tool_result":
            return tokens(text_of(block.get("content")))
    return tokens(json.dumps(block))


def _sign(thinking: str, before: Prefix) -> str:
    # No secret and no state, so a signature holds for the next Provider too, as after a resume.
    return f"{before.digest[:24]}.{Prefix('', 0).then(thinking, 0).digest[:24]}"


def _check_signature(at: str, block: Json, before: Prefix) -> None:
    conversation, text = _sign(block["thinking"], before).split(".")
    if not block["signature"].endswith(f".{text}"):
        raise Refused(f"{at}: Invalid `signature` in `thinking` block")
    if not block["signature"].startswith(conversation):
        raise Refused(f"{at}: this `thinking` block is bound to a different conversation")


def _block(piece: Piece, before: Prefix) -> tuple[Json, list[Json]]:
    parts = fragments(piece.text)
    if piece.kind == "text":
        return {"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in parts]
    if piece.kind == "call":
        start = {"type": "tool_use", "id": piece.id, "name": piece.name, "input": {}}
        return start, [{"type": "input_json_delta", "partial_json": p} for p in ["", *parts]]
    deltas = [{"type": "thinking_delta", "thinking": part} for part in parts]
    if piece.whole:
        deltas.append({"type": "signature_delta", "signature": _sign(piece.text, before)})
    return {"type": "thinking", "thinking": "", "signature": ""}, deltas
