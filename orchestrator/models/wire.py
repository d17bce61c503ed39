"""JSON as it goes to and from a provider, and the fields that a task may add to it."""

from typing import Any

import msgspec

from orchestrator.errors import InputError

Json = dict[str, Any]

# Overriding any of these would get round the meter, or the journal's account of the thread.
_RESERVED = ("model", "messages", "system", "tools", "stream", "n")
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "n_predict")
# Options that move a request off the list price.
REPRICING = frozenset({"speed", "service_tier", "inference_geo"})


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
