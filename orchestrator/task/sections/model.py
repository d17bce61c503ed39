"""The keys that say which model is used, and where it is served."""

import re
from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field

from orchestrator.task.sections.base import Section
from orchestrator.task.sections.types import Count, Duration, Json, Rate, Words, choice

Api = Literal["anthropic", "openai", "responses", "bedrock", "vertex"]
ApiFamily = Literal["anthropic", "openai"]
"""The APIs that one kind of agent can be served from."""

_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_TRANSPORTS_OWN = ("host", "content-length", "content-type", "transfer-encoding")
_AWS_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, variable in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise ValueError("each key must be the name of a header, such as X-Team-Key")
        if name.lower() in _TRANSPORTS_OWN:
            raise ValueError(f"{name} is set by orchestrate; remove it")
        if not re.fullmatch(_VARIABLE, variable):
            raise ValueError(
                f"{name} takes the name of a variable that holds its value, such as TEAM_KEY, "
                "and never the value itself"
            )
    return headers


class Price(Section):
    """US dollars per million tokens."""

    input: Rate
    """The price of a million input tokens that are not cached."""
    output: Rate
    """The price of a million tokens of replies, thinking included."""
    cache_read: Rate | None = None
    """The price of a million tokens read from the cache. Default: the same as `input`."""
    cache_write: Rate | None = None
    """The price of a million tokens written to the cache. Default: `input` times 1.25 for a
    five-minute cache, and times 2 for a one-hour cache."""


class ModelSpec(Section):
    """A model, the server that runs it, and the options of its requests."""

    name: Words
    """The model's id at the server. For the usual vendors, nothing else is needed."""
    api: Annotated[Api | None, choice()] = None
    """The API that the server speaks, where `openai` means chat completions. Default: `anthropic`
    for Claude, `responses` at OpenAI and Azure, and otherwise `openai`."""
    base_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    """The server's address. The OpenAI APIs need its path too, which is usually `/v1`. Default:
    `ANTHROPIC_BASE_URL` or `OPENAI_BASE_URL`, or else the vendor's address."""
    api_key_env: Annotated[str, Field(pattern=f"^{_VARIABLE}$")] | None = None
    """The name of the variable that holds the key, never the key itself. Default: the vendor's."""
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = {}
    """More headers for each request, each with the name of the variable that holds its value."""
    effort: Annotated[str, choice()] | None = None
    """How hard the model thinks, such as `high`. Default: the model's own setting."""
    max_tokens: Count | None = None
    """The longest reply, thinking included. Default: an eighth of the window, up to 32,000."""
    context_window: Count | None = None
    """The size of the model's window in tokens. Default: what the server or its vendor says."""
    cache: Annotated[Literal["auto", "5m", "1h", "off"], choice(false="off")] = "auto"
    """The lifetime of Claude's prompt cache. `auto` chooses `1h` if commands may take long."""
    stall_timeout: Duration = 300
    """How long the server may send nothing before the request is tried again."""
    extra: dict[str, Json] = {}
    """More fields for the body of each request."""
    price: Price | None = None
    """Prices in US dollars. Default: the bill that the provider reports, or else the list price."""

    @property
    def effective_api(self) -> Api:
        """`api`, or its default by name. The server's address can turn `openai` to `responses`."""
        return self.api or ("anthropic" if self.name.startswith("claude") else "openai")

    @property
    def api_family(self) -> ApiFamily:
        return "openai" if self.effective_api in ("openai", "responses") else "anthropic"

    @property
    def secret_variables(self) -> list[str]:
        """Those whose values must never be written down, whatever they are called."""
        cloud = _AWS_SECRETS if self.api == "bedrock" else ()
        return [*filter(None, [self.api_key_env]), *self.headers.values(), *cloud]

    def kept_on_chat(self, names: Collection[str] | None) -> Self:
        """With its default `api` fixed, if it is one of the models in `names`. None: any is."""
        is_kept = self.effective_api == "openai" and (names is None or self.name in names)
        return self.but(api="openai") if is_kept else self
