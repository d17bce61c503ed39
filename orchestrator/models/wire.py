"""JSON as it goes to and from a provider, and the fields that a task may add to it."""

from typing import Any

import msgspec

from orchestrator.errors import InputError
from orchestrator.task.sections.model import ModelSpec

Json = dict[str, Any]

# Overriding any of these would get round the meter, or the journal's account of the thread.
_RESERVED = ("model", "messages", "system", "tools", "stream", "n")
_RESERVED_IN_RESPONSES = (
    *("input", "instructions", "previous_response_id", "conversation", "prompt", "background"),
)
RESPONSES_OPTIONS = {
    *("include", "max_tool_calls", "metadata", "moderation", "parallel_tool_calls", "reasoning"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "safety_identifier"),
    *("service_tier", "store", "temperature", "text", "tool_choice", "top_p", "truncation", "user"),
}
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "n_predict")
# Options that move a request off the list price.
REPRICING = frozenset({"speed", "service_tier", "inference_geo"})


def check_extra(spec: ModelSpec) -> None:
    """Raises InputError."""
    is_responses = spec.api == "responses"
    for name in spec.extra:
        if name in OUTPUT_LIMITS or (is_responses and name == "max_output_tokens"):
            raise InputError(f"model.extra.{name} would defeat the budget. Use model.max_tokens.")
        if name in _RESERVED or (is_responses and name in _RESERVED_IN_RESPONSES):
            raise InputError(f"model.extra.{name} is set by orchestrate. Remove it.")


def suits_responses(extra: Json) -> bool:
    """Whether the Responses API takes every one of these fields."""
    choice = extra.get("tool_choice")
    return extra.keys() <= RESPONSES_OPTIONS and not isinstance(choice, dict)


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
