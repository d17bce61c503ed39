"""A model is a wire format, an endpoint and a profile, over one transport.

Importing this package imports no SDK.
"""

from orchestrator.models.base import Clearing, Model, Ttl
from orchestrator.models.endpoint import Endpoint, credentials
from orchestrator.models.formats import default_format
from orchestrator.models.formats.base import RequestOptions
from orchestrator.models.profiles import profile_of
from orchestrator.task.schema import Task
from orchestrator.task.sections.model import ModelSpec

__all__ = ["cache_ttl", "connect", "credentials", "server_clears"]


def connect(
    spec: ModelSpec,
    *,
    long_pauses: bool,
    clearing: Clearing | None = None,
    endpoint: Endpoint | None = None,
) -> Model:
    """Make a client, without contacting anything. Importing an SDK is slow: use a worker thread.

    `long_pauses` says that five minutes may pass between two requests. `endpoint` replaces the one
    that `spec` names. Raises InputError.
    """
    from orchestrator.models.client import ModelClient

    endpoint = endpoint or credentials(spec)
    ttl = cache_ttl(spec, long_pauses)
    options = RequestOptions(spec, profile_of(spec.name), endpoint.official, ttl, clearing)
    return ModelClient(endpoint, options)


def cache_ttl(spec: ModelSpec, long_pauses: bool) -> Ttl | None:
    """The cache lifetime to ask for. None: caching is off, or the API does it unasked."""
    if not default_format(spec).has_cache_marks or spec.cache == "off":
        return None
    if spec.cache == "auto":
        return "1h" if long_pauses else "5m"
    return spec.cache


def server_clears(task: Task) -> bool:
    """Whether the server clears old tool results. If it cannot, the supervisor drops them."""
    can_clear = profile_of(task.model.name).can_clear and default_format(task.model).can_clear
    return task.compact.server and can_clear
