"""Where a model is served, and the key for it."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from orchestrator.errors import InputError
from orchestrator.settings import environment
from orchestrator.task.sections.agent import AgentSpec
from orchestrator.task.sections.model import Api, ModelSpec


@dataclass(frozen=True)
class EndpointKind:
    """How the servers of one `model.api` are found, and which SDK authenticates to them."""

    sdk: str  # the module, imported on first use
    client_class: str
    vendor_url: str
    url_variable: str
    key_variables: tuple[str, ...]  # the first that is set holds the key
    url_suffix: str = ""  # the start of a request's path, where the base URL includes it
    describes_models: bool = False  # any such server may answer GET /v1/models/NAME


ENDPOINT_KINDS: dict[Api, EndpointKind] = {
    "anthropic": EndpointKind(
        sdk="anthropic",
        client_class="AsyncAnthropic",
        vendor_url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        describes_models=True,
    ),
    "openai": EndpointKind(
        sdk="openai",
        client_class="AsyncOpenAI",
        vendor_url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        url_suffix="/v1",
    ),
}


@dataclass(frozen=True)
class Endpoint:
    """One server's address, and the key that is sent to it."""

    base_url: str
    official: bool  # Anthropic's or OpenAI's own service
    key_variable: str  # where the key came from, or where one would go
    key: str | None = field(repr=False)

    @property
    def host(self) -> str:
        """For messages: without the password that a URL can hold."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]


def endpoint_kind(spec: ModelSpec) -> EndpointKind:
    return ENDPOINT_KINDS[spec.effective_api]


def base_url(spec: ModelSpec) -> str:
    """Raises InputError."""
    kind = endpoint_kind(spec)
    variable = kind.url_variable
    url = spec.base_url or environment().get(variable, "").strip() or kind.vendor_url
    if not _is_web_address(url):
        raise InputError(
            f"{'model.base_url' if spec.base_url else variable} is not a web address. "
            "Write it like http://localhost:8000/v1."
        )
    url = url.rstrip("/")
    # Anthropic's SDK adds /v1 itself, but servers advertise one address for both of their APIs.
    return url if kind.url_suffix else url.removesuffix("/v1")


def credentials(spec: ModelSpec) -> Endpoint:
    """Find the address and the key, with no SDK and no request. Raises InputError."""
    url = base_url(spec)
    host = urlsplit(url).hostname or ""
    vendor = urlsplit(endpoint_kind(spec).vendor_url).hostname
    official = f".{host}".endswith(f".{vendor}")
    variables = _key_variables(spec)
    values = environment()
    variable = next((name for name in variables if name in values), variables[0])
    key = values.get(variable, "").strip() or None
    if key is None and (official or spec.api_key_env):
        otherwise = "" if spec.api_key_env else " For a server of your own, set model.base_url."
        raise InputError(
            f"There is no key for {spec.name}. Set {variable}, in the environment or in .env."
            + otherwise
        )
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Copy the key in again.")
    return Endpoint(url, official, variable, key)


def login(agent: AgentSpec) -> str:
    """The credential of direct mode. Raises InputError."""
    if value := environment().get(agent.login or "", "").strip():
        return value
    what = "the token from `claude setup-token`" if agent.name == "claude-code" else "its auth.json"
    raise InputError(f"There is no login for {agent.label}. Set {agent.login} to {what}.")


def variables_of(spec: ModelSpec) -> list[str]:
    """Those that can decide where this model's requests go, and with which key."""
    return [*_key_variables(spec), *([] if spec.base_url else [endpoint_kind(spec).url_variable])]


def _key_variables(spec: ModelSpec) -> tuple[str, ...]:
    return (spec.api_key_env,) if spec.api_key_env else endpoint_kind(spec).key_variables


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
