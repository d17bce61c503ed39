"""Which requests may pass: those of this agent, for a model, whose cost can be bounded."""

import hmac
import json
from collections.abc import Sequence
from typing import Any

import msgspec

from orchestrator.agents.gateway.server import Exchange
from orchestrator.journal.native import Native, encoded
from orchestrator.journal.writing import REDACTED
from orchestrator.models.relay import PATHS, format_at
from orchestrator.models.wire import REPRICING, Json, well_formed
from orchestrator.records import Api

# Those of one hop, and those that say who is asking.
_NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "te", "upgrade", "expect", "transfer-encoding"),
    *("content-length", "content-encoding", "accept-encoding", "proxy-authorization"),
    *("authorization", "x-api-key", "cookie", "openai-organization", "openai-project"),
}
# Each has the provider read, write or fetch more than the request shows.
_UNBOUNDED = (
    *("previous_response_id", "conversation", "prompt", "background", "mcp_servers"),
    *("container", "web_search_options", "models", "fallbacks"),
)
_HOSTED_TOOLS = ("web_", "code_", "file_search", "mcp", "image_generation", "advisor")


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def vet(exchange: Exchange, token: str, dialect: Api, secrets: Sequence[str]) -> Native:
    """The request as it may be stored and sent on. Raises Refusal."""
    headers = exchange.headers
    given = (headers.get("x-api-key", ""), headers.get("authorization", "").removeprefix("Bearer "))
    if not any(hmac.compare_digest(key.encode(), token.encode()) for key in given):
        raise Refusal(401, "That is not this instance's key. Use the one in the environment.")
    path, _, query = exchange.target.partition("?")
    if exchange.method != "POST" or path not in PATHS[dialect]:
        served = " and ".join(PATHS[dialect])
        raise Refusal(404, f"With this task's model, the gateway serves only POST {served}.")

    settings = _parsed(exchange.body, secrets)
    items = settings.pop(format_at(path).history, None)
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    if not (items and isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise Refusal(400, "The request has no list of messages.")
    if unbounded := _unbounded(settings, items):
        raise Refusal(400, f"The gateway cannot bound the cost of {unbounded}. Leave it out.")
    return Native(
        f"{path}?{query}" if query == "beta=true" else path,
        {k: v for k, v in headers.items() if k not in _NOT_PASSED_ON and v.isascii()},
        {key: value for key, value in settings.items() if key not in REPRICING},
        [*map(encoded, items)],
    )


def _parsed(data: bytearray, secrets: Sequence[str]) -> Json:
    for secret in secrets:  # as the journal would, so that its copy stays equal to ours
        if secret.encode() in data:
            data = data.replace(secret.encode(), REDACTED.encode())
    try:
        try:
            body = msgspec.json.decode(data)
        except msgspec.DecodeError:  # JavaScript can cut a string between two surrogates
            body = well_formed(json.loads(data))
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Refusal(400, "The body is not one JSON object, uncompressed.")
    return body


def tools_of(settings: Json, items: Sequence[Json]) -> list[Any]:
    """Codex lists them in an item of the history."""
    lists = [settings.get("tools"), *(item["tools"] for item in items if "tools" in item)]
    return [tool for tools in lists if isinstance(tools, list) for tool in tools]


def _unbounded(settings: Json, items: Sequence[Json]) -> str | None:
    named = [key for key in _UNBOUNDED if settings.get(key) not in (None, False, [], "")]
    named += [key for key in ("n", "best_of") if settings.get(key) not in (None, 1)]
    kinds = (str(tool.get("type")) for tool in tools_of(settings, items) if isinstance(tool, dict))
    named += [f"the hosted tool {kind}" for kind in kinds if kind.startswith(_HOSTED_TOOLS)]
    return named[0] if named else None
