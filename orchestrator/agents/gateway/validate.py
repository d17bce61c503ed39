"""Which requests may pass: those of this agent, for a model, whose cost can be bounded."""

import hmac
from collections.abc import Sequence

import msgspec

from orchestrator.agents.gateway.parse import ParsedBody, parse
from orchestrator.agents.gateway.server import Exchange
from orchestrator.agents.gateway.token_bound import unbounded
from orchestrator.journal.state.raw_request import RawRequest
from orchestrator.models.formats import format_at, formats_of
from orchestrator.models.wire import REPRICING
from orchestrator.task.sections.model import ModelSpec

# Those of one hop, and those that say who is asking.
_NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "te", "upgrade", "expect", "transfer-encoding"),
    *("content-length", "content-encoding", "accept-encoding", "proxy-authorization"),
    *("authorization", "x-api-key", "cookie", "openai-organization", "openai-project"),
}


class InvalidRequest(Exception):
    """A request that the gateway answers with an error, and does not send on."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class RequestValidator:
    """Checks the requests of one process of an agent."""

    def __init__(self, token: str, model: ModelSpec, secrets: Sequence[str]) -> None:
        self._token = token
        self._paths = [format.path for format in formats_of(model)]
        self._secrets = secrets
        # The latest body. What the next one repeats of it has been validated.
        self._passed = ParsedBody()

    def validate(self, exchange: Exchange) -> RawRequest:
        """The request as it may be stored and sent on. Raises InvalidRequest."""
        headers = exchange.headers
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        keys = (key.encode() for key in (headers.get("x-api-key", ""), bearer))
        if not any(hmac.compare_digest(key, self._token.encode()) for key in keys):
            raise InvalidRequest(
                401, "That is not this instance's key. Use the one in the environment."
            )
        path, _, query = exchange.target.partition("?")
        if exchange.method != "POST" or path not in self._paths:
            served = " and ".join(self._paths)
            raise InvalidRequest(
                404, f"With this task's model, the gateway serves only POST {served}."
            )

        body = self._passed = self._validate_body(exchange.body, format_at(path).history_key)
        return RawRequest(
            f"{path}?{query}" if query == "beta=true" else path,
            {k: v for k, v in headers.items() if k not in _NOT_PASSED_ON and v.isascii()},
            {key: value for key, value in body.settings.items() if key not in REPRICING},
            body.items,
        )

    def _validate_body(self, data: bytes, history: str) -> ParsedBody:
        wanted = f"The body must be a JSON object, uncompressed, with a list in `{history}`."
        try:
            body = parse(data, history, self._secrets, self._passed)
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise InvalidRequest(400, wanted) from None
        fresh = body.items[body.repeated :]
        if not (fresh and all(bytes(item).startswith(b"{") for item in fresh)):
            raise InvalidRequest(400, wanted)
        if feature := unbounded(body.settings, fresh):
            raise InvalidRequest(
                400, f"The gateway cannot bound the cost of {feature}. Leave it out."
            )
        return body
