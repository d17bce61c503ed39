"""A model is a wire format, an endpoint and a profile, over one transport.

Importing this package imports no SDK.
"""

import threading

from orchestrator.models.base import Clearing, Model, Ttl
from orchestrator.models.endpoint import Endpoint, chat_models, credentials, route_of
from orchestrator.models.formats import FORMATS
from orchestrator.models.formats.base import RequestOptions
from orchestrator.models.profiles import profile_of
from orchestrator.task.schema import Task
from orchestrator.task.sections.model import ModelSpec

__all__ = ["cache_ttl", "can_see", "chat_models", "connect", "credentials", "server_clears"]

# The runs of a comparison connect together, and an SDK's modules import each other in circles.
_importing = threading.Lock()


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
    route = route_of(spec)
    options = RequestOptions(
        spec=route.spec,
        profile=profile_of(spec.name),
        at_openai=endpoint.official or bool(route.vendor and route.vendor.serves_responses),
        on_cloud=endpoint.cloud is not None,
        cache_ttl=cache_ttl(spec, long_pauses),
        clearing=clearing,
    )
    with _importing:
        return ModelClient(endpoint, route, options)


def cache_ttl(spec: ModelSpec, long_pauses: bool) -> Ttl | None:
    """The cache lifetime to ask for. None: caching is off, or the API does it unasked."""
    if spec.cache == "off" or not FORMATS[spec.effective_api].marks_cache(profile_of(spec.name)):
        return None
    if spec.cache == "auto":
        return "1h" if long_pauses else "5m"
    return spec.cache


def server_clears(task: Task) -> bool:
    """Whether the server clears old tool results. If it cannot, the supervisor drops them."""
    model = task.model
    if not task.compact.server:
        return False
    return FORMATS[model.effective_api].can_clear and profile_of(model.name).can_clear


def can_see(spec: ModelSpec) -> bool:
    """False only for a model that is known to take no images."""
    return profile_of(spec.name).can_see
