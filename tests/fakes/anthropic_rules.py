"""What Anthropic's Messages API refuses in a conversation, in its own words."""

import re
from dataclasses import dataclass

from tests.fakes.wire_format import Json, Refused, text_of

THINKING = ("thinking", "redacted_thinking")
_ONLY_ADAPTIVE = re.compile(r"claude-(opus-4[-.][7-9]|(opus|sonnet|fable|mythos|haiku)-[5-9])")


@dataclass
class Merged:
    """Consecutive messages of one role, which the API reads as a single turn."""

    at: str
    role: str
    blocks: list[Json]


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def merge(messages: list[Json]) -> list[Merged]:
    if not messages:
        raise Refused("messages: at least one message is required")
    turns: list[Merged] = []
    for index, message in enumerate(messages):
        at, role = f"messages.{index}", message["role"]
        if role == "system" and index:  # it stands between a user's turn and the reply to that
            after = messages[index + 1]["role"] if index + 1 < len(messages) else "assistant"
            if messages[index - 1]["role"] == "assistant" or after == "user":
                raise Refused(f"{at}: a system message must follow a user turn, and precede none")
            role = "user"
        if role not in ("user", "assistant"):
            raise Refused(f'{at}: Unexpected role "{role}"')
        if not message["content"]:
            raise Refused(f"{at}: all messages must have non-empty content")
        if not turns or turns[-1].role != role:
            turns.append(Merged(at, role, []))
        turns[-1].blocks += blocks_of(message["content"])
    return turns


def check_turns(turns: list[Merged]) -> None:
    used: set[str] = set()
    waiting: list[str] = []
    for turn in turns:
        for block in turn.blocks:
            check_block(turn.at, block)
        if turn.role == "user":
            _check_results(turn, waiting)
            waiting = []
            continue
        if turn.blocks[-1]["type"] in THINKING:
            raise Refused(
                f"{turn.at}: The final block in an assistant message cannot be `thinking`."
            )
        waiting = [block["id"] for block in turn.blocks if block["type"] == "tool_use"]
        if used & set(waiting) or len(set(waiting)) < len(waiting):
            raise Refused(f"{turn.at}: `tool_use` ids must be unique")
        used.update(waiting)
    _check_results(Merged(turns[-1].at, "user", []), waiting)


def check_block(at: str, block: Json) -> None:
    match block["type"]:
        case "text" if not block["text"].strip():
            raise Refused(f"{at}: text content blocks must contain non-whitespace text")
        case "tool_use" if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
            raise Refused(f"{at}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
        case "tool_use" if not isinstance(block["input"], dict):
            raise Refused(f"{at}.tool_use.input: Input should be a valid dictionary")
        case "tool_use" if not block["name"]:
            raise Refused(f"{at}.tool_use.name: String should have at least 1 character")
        case "tool_result" if block.get("is_error") and not text_of(block.get("content")):
            raise Refused(f"{at}.tool_result: content cannot be empty if `is_error` is true")
        case "thinking" | "redacted_thinking" if "cache_control" in block:
            raise Refused(f"{at}.thinking.cache_control: Extra inputs are not permitted")
        case "text" | "tool_use" | "tool_result" | "thinking" | "redacted_thinking":
            pass
        case "image" | "document" if "source" in block:
            pass
        case other:
            raise Refused(f"{at}: Input tag '{other}' does not match any of the expected tags")


def check_thinking(model: str, thinking: Json | None) -> None:
    if thinking and thinking["type"] == "enabled" and _ONLY_ADAPTIVE.search(model):
        raise Refused('"thinking.type.enabled" is not supported for this model. Use "adaptive".')


def check_breakpoints(lifetimes: list[str]) -> None:
    if len(lifetimes) > 4:
        raise Refused(
            f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}."
        )
    if not set(lifetimes) <= {"5m", "1h"}:
        raise Refused("cache_control.ttl: Input should be '5m' or '1h'")
    if lifetimes != sorted(lifetimes):
        raise Refused("a ttl='1h' cache_control block must not come after a ttl='5m' one")


def _check_results(turn: Merged, waiting: list[str]) -> None:
    answered = [block["tool_use_id"] for block in turn.blocks if block["type"] == "tool_result"]
    for id in answered:
        if id not in waiting:
            raise Refused(
                f"{turn.at}: unexpected `tool_use_id` found in `tool_result` blocks: {id}"
            )
        if answered.count(id) > 1:
            raise Refused(f"{turn.at}: each tool_use must have a single result. Found more: {id}")
    leading = {block.get("tool_use_id") for block in turn.blocks[: len(answered)]}
    if missing := [id for id in waiting if id not in leading]:
        raise Refused(
            f"{turn.at}: `tool_use` ids were found without `tool_result` blocks "
            f"immediately after: {', '.join(missing)}"
        )
