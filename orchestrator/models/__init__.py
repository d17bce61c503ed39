"""Models behind one Protocol (see `base`). Importing this package imports no SDK."""

from orchestrator.models.base import Clearing, Model
from orchestrator.models.claude import cache_ttl
from orchestrator.models.endpoint import credentials
from orchestrator.task.schema import ModelSpec

__all__ = ["cache_ttl", "connect", "credentials"]


def connect(spec: ModelSpec, *, long_pauses: bool, clearing: Clearing | None = None) -> Model:
    """Make a client, without contacting anything. Importing an SDK is slow: use a worker thread.

    `long_pauses` says that five minutes may pass between two requests. Raises InputError.
    """
    endpoint = credentials(spec)
    if spec.dialect == "anthropic":
        from orchestrator.models.anthropic import AnthropicModel

        return AnthropicModel(spec, endpoint, cache_ttl(spec, long_pauses), clearing)
    from orchestrator.models.openai import OpenAIModel

    return OpenAIModel(spec, endpoint)
