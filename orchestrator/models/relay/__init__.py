"""Sends requests that an external agent wrote, in their own format, and reads the replies."""

from orchestrator.messages import Api
from orchestrator.models.relay.format import Format

PATHS: dict[Api, tuple[str, ...]] = {
    "anthropic": ("/v1/messages",),
    "openai": ("/v1/chat/completions", "/v1/responses"),
}


def format_at(path: str) -> Format:
    """`path` is one of PATHS, with any query. Only that provider's SDK is imported."""
    if path.startswith("/v1/messages"):
        from orchestrator.models.relay.messages import Messages

        return Messages()
    if path.startswith("/v1/responses"):
        from orchestrator.models.relay.responses import Responses

        return Responses()
    from orchestrator.models.relay.chat import Chat

    return Chat()
