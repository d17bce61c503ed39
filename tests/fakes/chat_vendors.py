"""The vendors whose chat completions differ from the usual ones."""

import json
from collections.abc import Iterator

from tests.fakes.answers import HttpError, Piece, Turn
from tests.fakes.anthropic_rules import check_breakpoints
from tests.fakes.cache import Prefix
from tests.fakes.openai_format import OpenAIFormat, message_tokens
from tests.fakes.seen import Bill, Seen
from tests.fakes.wire_format import Json, Reading, Refused, fragments, seal, text_of


class GeminiChat(OpenAIFormat):
    """Calls come whole, with no index or id. The first of a reply is signed."""

    def read(self, seen: Seen, window: int) -> Reading:
        if "store" in seen.body:
            raise Refused('Invalid JSON payload received. Unknown name "store".')
        for message in seen.body["messages"]:
            for call in message.get("tool_calls", [])[:1]:
                signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                if signature is None:
                    raise Refused("Function call is missing a thought_signature.")
                sound = _sign_call(seen, call["function"]["name"])
                if signature not in (sound, "skip_thought_signature_validator"):
                    raise Refused("Corrupted thought signature.")
        return super().read(seen, window)

    def thinking(self, piece: Piece, reading: Reading) -> Iterator[Json]:
        return iter(())

    def call(self, seen: Seen, piece: Piece, index: int, reasoning: str) -> Iterator[Json]:
        signed = {"extra_content": {"google": {"thought_signature": _sign_call(seen, piece.name)}}}
        function = {"name": piece.name, "arguments": piece.text}
        yield {"id": "", "type": "function", "function": function} | ({} if index else signed)

    def finish_reason(self, turn: Turn) -> str | None:
        return "stop" if turn.stop == "calls" else super().finish_reason(turn)

    def usage(self, bill: Bill) -> Json:
        """Thinking shows in the total alone."""
        usage = super().usage(bill) | {"completion_tokens": bill.output - bill.thinking}
        del usage["completion_tokens_details"]
        return usage


def _sign_call(seen: Seen, name: str) -> str:
    return f"gemini-{seal(seen.body['model'], name)}"


class ClaudeChat(OpenAIFormat):
    """Claude behind any server, which caches only what is marked."""

    look_back = 20
    bills_cache_writes = True

    def read(self, seen: Seen, window: int) -> Reading:
        reading = super().read(seen, window)
        check_breakpoints([prefix.ttl for prefix in reading.prefixes if prefix.ttl])
        return reading

    def extend(self, before: Prefix, message: Json) -> Prefix:
        content = message.get("content")
        mark = content[-1].get("cache_control") if isinstance(content, list) else None
        bare = message | {"content": text_of(content)}
        return before.then(bare, message_tokens(message), mark and mark.get("ttl", "5m"))

    def call(self, seen: Seen, piece: Piece, index: int, reasoning: str) -> Iterator[Json]:
        return super().call(seen, piece, index, "")


class SnowflakeChat(ClaudeChat):
    """It gives no reason for the end of a reply, and does not show thinking."""

    def thinking(self, piece: Piece, reading: Reading) -> Iterator[Json]:
        return iter(())

    def finish_reason(self, turn: Turn) -> None:
        return None


class OpenRouterChat(ClaudeChat):
    """Claude at OpenRouter, which passes signed thinking on and reports its bill."""

    def __init__(self) -> None:
        super().__init__()
        self._signed: set[str] = set()  # prefixes whose reply had thinking

    @staticmethod
    def cost(bill: Bill) -> float:
        """Unlike any list price."""
        return (bill.input + 2 * bill.cache_write + bill.cache_read / 10 + 7 * bill.output) / 1e6

    def error_body(self, error: HttpError) -> Json:
        raw = json.dumps(super().error_body(error))
        code = error.status if error.status != 200 else 502
        metadata = {"raw": raw, "provider_name": "Anthropic"}
        return {"error": {"message": "Provider returned error", "code": code, "metadata": metadata}}

    def extend(self, before: Prefix, message: Json) -> Prefix:
        details = message.get("reasoning_details", [])
        if message.get("tool_calls") and not details and before.digest in self._signed:
            raise Refused(
                "An assistant message with `tool_use` must start with its thinking block."
            )
        for detail in details:
            if detail["signature"] != seal(before.digest, detail["text"]):
                raise Refused("Invalid `signature`, or a block bound to a different conversation")
        return super().extend(before, message)

    def thinking(self, piece: Piece, reading: Reading) -> Iterator[Json]:
        before = reading.prefixes[-1].digest
        self._signed.add(before)
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        yield {"reasoning": None, "reasoning_details": [detail | {"text": "", "signature": ""}]}
        for part in fragments(piece.text):
            yield {"reasoning": part, "reasoning_details": [detail | {"text": part}]}
        yield {"reasoning_details": [detail | {"signature": seal(before, piece.text)}]}

    def usage(self, bill: Bill) -> Json:
        return super().usage(bill) | {"cost": self.cost(bill), "is_byok": False}


class MistralChat(OpenAIFormat):
    """Thinking is a part of the content, and a message may hold no unknown field."""

    def read(self, seen: Seen, window: int) -> Reading:
        messages = seen.body["messages"]
        for before, message in zip([{}, *messages], messages, strict=False):
            if (before.get("role"), message["role"]) == ("tool", "user"):
                raise Refused("Unexpected role 'user' after role 'tool'")
            for name in message.keys() - {"role", "content", "tool_calls", "tool_call_id"}:
                raise Refused(f"{name}: Extra inputs are not permitted")
        return super().read(seen, window)

    def thinking(self, piece: Piece, reading: Reading) -> Iterator[Json]:
        for part in fragments(piece.text):
            yield {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": part}]}]}

    def call(self, seen: Seen, piece: Piece, index: int, reasoning: str) -> Iterator[Json]:
        return super().call(seen, piece, index, "")

    def usage(self, bill: Bill) -> Json:
        counts = {"prompt_tokens": bill.context, "completion_tokens": bill.output}
        return counts | {"total_tokens": bill.tokens, "num_cached_tokens": bill.cache_read}
