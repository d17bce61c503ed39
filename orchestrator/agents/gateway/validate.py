"""Which requests may pass: those of this agent, for a model, whose cost can be bounded."""

import hmac
from collections.abc import Sequence

import msgspec

from orchestrator.agents.gateway.parse import Body, parse
from orchestrator.agents.gateway.server import Exchange
from orchestrator.agents.gateway.token_bound import unbounded
from orchestrator.journal.state.raw_request import RawRequest
from orchestrator.messages import Api
from orchestrator.models.relay import PATHS, format_at
from orchestrator.models.wire import REPRICING

# Those of one hop, and those that say who is asking.
_NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "te", "upgrade", "expect", "transfer-encoding"),
    *("content-length", "content-encoding", "accept-encoding", "proxy-authorization"),
    *("authorization", "x-api-key", "cookie", "openai-organization", "openai-project"),
}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class RequestValidator:
    def __init__(self, token: str, dialect: Api, secrets: Sequence[str]) -> None:
        self._token = token
        self._paths = PATHS[dialect]
        self._secrets = secrets
        self._passed = Body()  # the latest; what the next one repeats of it has been vetted

    def vet(self, exchange: Exchange) -> RawRequest:
        """The request as it may be stored and sent on. Raises Refusal."""
        headers = exchange.headers
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        keys = (key.encode() for key in (headers.get("x-api-key", ""), bearer))
        if not any(hmac.compare_digest(key, self._token.encode()) for key in keys):
            raise Refusal(401, "That is not this instance's key. Use the one in the environment.")
        path, _, query = exchange.target.partition("?")
        if exchange.method != "POST" or path not in self._paths:
            served = " and ".join(self._paths)
            raise Refusal(404, f"With this task's model, the gateway serves only POST {served}.")

        body = self._passed = self._vet_body(exchange.body, format_at(path).history)
        return RawRequest(
            f"{path}?{query}" if query == "beta=true" else path,
            {k: v for k, v in headers.items() if k not in _NOT_PASSED_ON and v.isascii()},
            {key: value for key, value in body.settings.items() if key not in REPRICING},
            body.items,
        )

    def _vet_body(self, data: bytes, history: str) -> Body:
        wanted = f"The body must be a JSON object, uncompressed, with a list in `{history}`."
        try:
            body = parse(data, history, self._secrets, self._passed)
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise Refusal(400, wanted) from None
        fresh = body.items[body.repeated :]
        if not (fresh and all(bytes(item).startswith(b"{") for item in fresh)):
            raise Refusal(400, wanted)
        if feature := unbounded(body.settings, fresh):
            raise Refusal(400, f"The gateway cannot bound the cost of {feature}. Leave it out.")
        return body
