"""Where a model is served, and the key for it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from orchestrator.errors import InputError
from orchestrator.models.clouds import Bedrock, Cloud, Vertex
from orchestrator.models.vendors import Vendor, vendor_at, vendor_named, vendors
from orchestrator.models.wire import suits_responses
from orchestrator.settings import environment
from orchestrator.task.sections.agent import AgentSpec
from orchestrator.task.sections.model import Api, ModelSpec


@dataclass(frozen=True)
class EndpointKind:
    """How the servers of one `model.api` are found, and which SDK authenticates to them."""

    sdk: str  # the module, imported on first use
    client_class: str
    url_variable: str
    key_variables: tuple[str, ...]  # the first that is set holds the key
    url_suffix: str = ""  # the start of a request's path, where the base URL includes it
    describes_models: bool = False  # any such server may answer GET /v1/models/NAME
    key_header: str = ""  # where some servers look for an API key, in place of Authorization


_ANTHROPIC = EndpointKind(
    sdk="anthropic",
    client_class="AsyncAnthropic",
    url_variable="ANTHROPIC_BASE_URL",
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    describes_models=True,
    key_header="x-api-key",
)
_OPENAI = EndpointKind(
    sdk="openai",
    client_class="AsyncOpenAI",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    url_suffix="/v1",
)
ENDPOINT_KINDS = {"anthropic": _ANTHROPIC, "openai": _OPENAI}
# Each with the variables for another address of it, and for a token in place of its own login.
_CLOUDS: dict[Api | None, tuple[type[Cloud], str, tuple[str, ...]]] = {
    "bedrock": (Bedrock, "ANTHROPIC_BEDROCK_BASE_URL", ("AWS_BEARER_TOKEN_BEDROCK",)),
    "vertex": (Vertex, "ANTHROPIC_VERTEX_BASE_URL", ()),
}


@dataclass(frozen=True)
class Route:
    """Where a model's requests go. Finding it needs no key."""

    spec: ModelSpec  # with the `api`, the `name` and the `extra` that are sent
    base_url: str
    vendor: Vendor | None
    key_variables: tuple[str, ...]
    needs_key: bool


@dataclass(frozen=True)
class Endpoint:
    """One server's address, and the key and headers that are sent to it."""

    base_url: str
    official: bool  # Anthropic's or OpenAI's own service
    key_variable: str  # where the key came from, or where one would go
    key: str | None = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # the task's own
    cloud: Cloud | None = None

    @property
    def host(self) -> str:
        """For messages: without the password that a URL can hold."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]


def endpoint_kind(spec: ModelSpec) -> EndpointKind:
    return ENDPOINT_KINDS[spec.api_family]


def cloud_of(spec: ModelSpec) -> Cloud | None:
    return _CLOUDS[spec.api][0]() if spec.api in _CLOUDS else None


def route_of(spec: ModelSpec) -> Route:
    """Raises InputError."""
    if cloud := cloud_of(spec):
        _, variable, tokens = _CLOUDS[spec.api]
        url = _own_url(spec, variable) or cloud.base_url()
        return Route(spec, url, None, _key_variables(spec, tokens), bool(spec.api_key_env))

    kind = endpoint_kind(spec)
    if url := _own_url(spec, kind.url_variable):
        vendor = vendor_at(urlsplit(url).hostname or "")
        keys = kind.key_variables
        needs_key = bool(spec.api_key_env or (vendor and vendor.knows_its_models))
        sent = spec
    else:
        vendor = _named_vendor(spec)
        url = _own_url(spec, vendor.url_variable) or vendor.base_url
        keys = vendor.key_variables
        needs_key = True
        name = re.sub(vendor.prefix, "", spec.name)
        sent = spec.but(name=name, extra=vendor.extra | spec.extra)
    # Azure has older paths too, which serve only chat completions.
    is_served = vendor and vendor.serves_responses and url.endswith("/v1")
    is_responses = is_served and suits_responses(spec.extra)
    is_open = spec.api is None and spec.api_family == "openai"
    sent = sent.but(api="responses" if is_open and is_responses else spec.effective_api)
    # Anthropic's SDK adds /v1 itself, but servers advertise one address for both of their APIs.
    url = url if kind.url_suffix else url.removesuffix("/v1")
    return Route(sent, url, vendor, _key_variables(spec, keys), needs_key)


def credentials(spec: ModelSpec) -> Endpoint:
    """Find the address and the key, with no SDK and no request. Raises InputError."""
    if cloud := cloud_of(spec):
        cloud.check_installed()
    route = route_of(spec)
    variables = route.key_variables
    values = environment()
    variable = next((name for name in variables if name in values), "".join(variables[:1]))
    key = _header_value(variable)
    if key is None and route.needs_key:
        otherwise = "" if spec.api_key_env else " For a server of your own, set model.base_url."
        raise InputError(
            f"There is no key for {spec.name}. Set {variable}, in the environment or in .env."
            + otherwise
        )
    headers = {}
    for header, name in spec.headers.items():
        if (value := _header_value(name)) is None:
            raise InputError(
                f"model.headers.{header} takes its value from a variable that is not set. "
                f"Set {name}, in the environment or in .env."
            )
        headers[header.lower()] = value
    official = bool(route.vendor and route.vendor.knows_its_models)
    return Endpoint(route.base_url, official, variable, key, headers, cloud)


def login(agent: AgentSpec) -> str:
    """The credential of direct mode. Raises InputError."""
    if value := environment().get(agent.login or "", "").strip():
        return value
    what = "the token from `claude setup-token`" if agent.name == "claude-code" else "its auth.json"
    raise InputError(f"There is no login for {agent.label}. Set {agent.login} to {what}.")


def variables_of(spec: ModelSpec) -> list[str]:
    """Those that can decide where this model's requests go, and with which key."""
    kind = endpoint_kind(spec)
    if cloud := cloud_of(spec):
        _, url, keys = _CLOUDS[spec.api]
        others = [url, *cloud.region_variables, *cloud.variables]
    elif spec.base_url or kind.url_variable in environment():
        keys = kind.key_variables
        others = [] if spec.base_url else [kind.url_variable]
    else:
        vendor = _named_vendor(spec)
        keys = vendor.key_variables
        others = [vendor.url_variable or kind.url_variable]
    return [*_key_variables(spec, keys), *others, *spec.headers.values()]


def chat_models(specs: Iterable[ModelSpec]) -> tuple[str, ...]:
    """The names of those that would be asked through chat completions now. Raises InputError."""
    chosen = (spec for spec in specs if spec.api_family == "openai")
    return tuple({spec.name: None for spec in chosen if route_of(spec).spec.api == "openai"})


def _named_vendor(spec: ModelSpec) -> Vendor:
    return vendor_named(spec.name, spec.api_family) or vendors()[spec.api_family]


def _key_variables(spec: ModelSpec, usual: tuple[str, ...]) -> tuple[str, ...]:
    return (spec.api_key_env,) if spec.api_key_env else usual


def _own_url(spec: ModelSpec, variable: str) -> str:
    """The address that the task or the variable gives, if either does."""
    url = spec.base_url or environment().get(variable, "").strip()
    if url and not _is_web_address(url):
        raise InputError(
            f"{'model.base_url' if spec.base_url else variable} is not a web address. "
            "Write it like http://localhost:8000/v1."
        )
    return url.rstrip("/")


def _header_value(variable: str) -> str | None:
    value = environment().get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Copy the key in again.")
    return value or None


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
