"""What the two dialects share in writing a request and reading its answer."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from orchestrator.errors import InputError
from orchestrator.messages import Message, Prompt, Reply, Result, Text, Thinking

Json = dict[str, Any]

# Overriding any of these would get round the meter, or the journal's account of the thread.
_RESERVED = ("model", "messages", "system", "tools", "stream", "n")
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "n_predict")
# Options that move a request off the list price.
REPRICING = frozenset({"speed", "service_tier", "inference_geo"})


def turns(messages: Sequence[Message]) -> Iterator[Prompt | Reply | list[Result]]:
    """The thread as every API wants it: a reply, then its results together, then any prompts.

    A prompt is never merged with its neighbours, so appending one changes no earlier message.
    """
    since_reply: list[Prompt | Result] = []
    for message in messages:
        if not isinstance(message, Reply):
            since_reply.append(message)
        elif (reply := replayable(message)).blocks:
            yield from _results_first(since_reply)
            yield reply
            since_reply = []
    yield from _results_first(since_reply)


def _results_first(messages: list[Prompt | Result]) -> Iterator[Prompt | list[Result]]:
    if results := [_not_blank(message) for message in messages if isinstance(message, Result)]:
        yield results
    yield from (m for m in messages if isinstance(m, Prompt) and m.text.strip())


def _not_blank(result: Result) -> Result:
    return result if result.text.strip() else Result(result.call, "(no output)", result.failed)


def replayable(reply: Reply) -> Reply:
    """The reply without what an API refuses to take back: blank text, and thinking at the end."""
    blocks = [b for b in reply.blocks if not isinstance(b, Text) or b.text.strip()]
    while blocks and isinstance(blocks[-1], Thinking):
        blocks.pop()
    return reply if len(blocks) == len(reply.blocks) else Reply(tuple(blocks), reply.stop)


def check_extra(extra: Json) -> None:
    """Raises InputError."""
    for name in extra:
        if name in OUTPUT_LIMITS:
            raise InputError(f"model.extra.{name} would defeat the budget. Use model.max_tokens.")
        if name in _RESERVED:
            raise InputError(f"model.extra.{name} is the supervisor's to set. Remove it.")


def with_extra(body: Json, extra: Json) -> Json:
    """Maps merge and null unsets, as in a task. A map with a `type` is a variant, and replaces."""
    merged = dict(body)
    for name, value in extra.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and "type" not in value and isinstance(body.get(name), dict):
            merged[name] = with_extra(body[name], value)
        else:
            merged[name] = value
    return merged


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(well_formed(value))


def well_formed(value: Any) -> Any:
    """JSON data with surrogate pairs joined (a stream can split one) and lone ones replaced."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [well_formed(item) for item in value]
    return value


def count(data: Any, path: str) -> int | None:
    """The count at a dotted path, or None: servers leave them out, or send null or -1."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data if type(data) is int and 0 <= data < 2**53 else None
