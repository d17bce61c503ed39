"""Chat completions, as strict as the strictest of OpenAI, vLLM and DeepSeek."""

import json
import re
from collections.abc import Iterator

from tests.fakes.answers import HttpError, Piece, Turn
from tests.fakes.cache import Prefix
from tests.fakes.seen import Bill, Seen, tokens
from tests.fakes.wire_format import Json, Reading, Refused, fragments, text_of

_STOPS = {
    "end": "stop",
    "calls": "tool_calls",
    "window": "model_context_window_exceeded",
    "refusal": "content_filter",
}


class OpenAIFormat:
    api = "openai"
    path = "/v1/chat/completions"
    look_back = 1  # every message ends at a breakpoint: these servers cache without being asked
    bills_cache_writes = False

    def __init__(self) -> None:
        self._reasoning: dict[tuple[str, str | None], str] = {}  # by model and call id

    def bad_key(self) -> HttpError:
        return HttpError(401, "Incorrect API key provided.", code="invalid_api_key")

    def unknown_model(self, name: str) -> HttpError:
        return HttpError(404, f"The model `{name}` does not exist.", code="model_not_found")

    def error_body(self, error: HttpError) -> Json:
        usual = "invalid_request_error" if 400 <= error.status < 500 else "server_error"
        kind = error.type or ("rate_limit_error" if error.status == 429 else usual)
        return {
            "error": {"message": error.message, "type": kind, "param": None, "code": error.code}
        }

    def read(self, seen: Seen, window: int) -> Reading:
        body, messages = seen.body, seen.body["messages"]
        texts = [(message["role"], text_of(message.get("content"))) for message in messages]
        seen.system = "\n".join(text for role, text in texts if role == "system")
        seen.tools = [tool["function"]["name"] for tool in body.get("tools", [])]
        seen.read([(role, text) for role, text in texts if role != "system"])
        for name in ("messages", "tools"):
            if body.get(name) == []:
                raise Refused(f"Invalid '{name}': empty array.")
        _check_gpt(body)
        self._check(body["model"], messages)

        tools = body.get("tools", [])
        prefixes = [Prefix(body["model"], 0).then(tools, sum(tokens(json.dumps(t)) for t in tools))]
        for message in messages:
            prefixes.append(self.extend(prefixes[-1], message))
        size = prefixes[-1].tokens
        asked = body.get("max_completion_tokens", body.get("max_tokens", max(1, window - size)))
        if asked < 1:
            raise Refused(f"max_tokens must be at least 1, got {asked}.")
        if size + asked > window:
            message = (
                f"This model's maximum context length is {window} tokens. However, you requested "
                f"{size + asked} tokens ({size} in the messages, {asked} in the completion)."
            )
            raise Refused(HttpError(400, message, "BadRequestError", code=400))
        return Reading(prefixes, asked)

    def extend(self, before: Prefix, message: Json) -> Prefix:
        return before.then(message, message_tokens(message), "1h")

    def _check(self, model: str, messages: list[Json]) -> None:
        waiting: list[str] = []
        for message in messages:
            role, calls = message["role"], message.get("tool_calls")
            if role == "tool":
                if message["tool_call_id"] not in waiting:
                    raise Refused(
                        "messages with role 'tool' must be a response to a preceding message "
                        f"with 'tool_calls': {message['tool_call_id']}"
                    )
                waiting.remove(message["tool_call_id"])
            elif waiting:
                break
            elif calls == []:
                raise Refused("Invalid 'tool_calls': empty array.")
            elif calls:
                waiting = [self._check_call(model, message, call) for call in calls]
                if len(set(waiting)) < len(waiting):
                    raise Refused("Duplicate value for 'tool_call_id'")
            if not calls and not text_of(message.get("content")).strip():
                raise Refused(f"Invalid {role} message: content must not be empty")
        if waiting:
            raise Refused(
                "An assistant message with 'tool_calls' must be followed by tool messages "
                f"responding to each 'tool_call_id'. These had none: {', '.join(waiting)}"
            )
        if messages[-1]["role"] == "assistant":
            raise Refused("The last message must not be an assistant message: no prefill.")

    def _check_call(self, model: str, message: Json, call: Json) -> str:
        if not (call["id"] and call["function"]["name"]):
            raise Refused("Invalid 'tool_calls': empty string for id or name.")
        try:
            json.loads(call["function"]["arguments"])
        except ValueError as error:
            raise Refused(f"Failed to parse tool call arguments as JSON: {error}") from None
        issued = self._reasoning.get((model, call["id"]))
        if issued and message.get("reasoning_content") not in (issued, ""):
            raise Refused(
                "The `reasoning_content` in thinking mode must be passed back to the API."
            )
        return call["id"]

    def frame(self, event: Json) -> str:
        return f"data: {json.dumps(event)}\n\n"

    def opening(self, seen: Seen) -> Json:
        return chunk(seen, {"role": "assistant", "content": ""})

    def content(self, seen: Seen, reading: Reading, turn: Turn) -> Iterator[Json]:
        reasoning, index = "", 0
        for piece in turn.pieces:
            if piece.kind == "thinking":
                reasoning += piece.text
                deltas = self.thinking(piece, reading)
            elif piece.kind == "text":
                deltas = ({"content": part} for part in fragments(piece.text))
            else:
                deltas = ({"tool_calls": [p]} for p in self.call(seen, piece, index, reasoning))
                deltas, index = list(deltas), index + 1
            yield from (chunk(seen, delta) for delta in deltas)

    def thinking(self, piece: Piece, reading: Reading) -> Iterator[Json]:
        return ({"reasoning_content": part} for part in fragments(piece.text))

    def call(self, seen: Seen, piece: Piece, index: int, reasoning: str) -> Iterator[Json]:
        self._reasoning[seen.body["model"], piece.id] = reasoning
        yield {"index": index, "id": piece.id, "type": "function", "function": {"name": piece.name}}
        for part in fragments(piece.text):
            yield {"index": index, "function": {"arguments": part}}

    def finish_reason(self, turn: Turn) -> str | None:
        return _STOPS.get(turn.stop, turn.stop)

    def usage(self, bill: Bill) -> Json:
        return {
            "prompt_tokens": bill.context,
            "completion_tokens": bill.output,
            "total_tokens": bill.tokens,
            "prompt_tokens_details": {
                "cached_tokens": bill.cache_read,
                "cache_write_tokens": bill.cache_write,
            },
            "completion_tokens_details": {"reasoning_tokens": bill.thinking},
        }

    def closing(self, seen: Seen, turn: Turn, bill: Bill) -> Iterator[str]:
        yield self.frame(chunk(seen, {}, self.finish_reason(turn)))
        if seen.body.get("stream_options", {}).get("include_usage"):
            yield self.frame(chunk(seen, {}) | {"choices": [], "usage": self.usage(bill)})
        yield "data: [DONE]\n\n"


def _check_gpt(body: Json) -> None:
    found = re.match(r"gpt-(\d+(?:\.\d)?)", body["model"])
    version = float(found[1]) if found else 0
    if version >= 5 and "max_tokens" in body:
        raise Refused("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if body.get("tools") and version >= (5.4 if "reasoning_effort" in body else 5.6):
        message = (
            f"Function tools with reasoning_effort are not supported for {body['model']} in "
            "/v1/chat/completions. Please use /v1/responses instead."
        )
        raise Refused(HttpError(400, message))


def message_tokens(message: Json) -> int:
    arguments = (call["function"]["arguments"] for call in message.get("tool_calls", []))
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    return sum(map(tokens, (text_of(message.get("content")), reasoning, *arguments)))


def chunk(seen: Seen, delta: Json, finish: str | None = None) -> Json:
    return {
        "id": "chatcmpl-fake",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": seen.body["model"],
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }
