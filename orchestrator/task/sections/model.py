"""The keys that say which model is used, and where it is served."""

from typing import Annotated, Literal

from pydantic import Field

from orchestrator.task.sections.base import Section
from orchestrator.task.sections.types import Count, Duration, Json, Rate, Words, choice

Api = Literal["anthropic", "openai"]


class Price(Section):
    """US dollars per million tokens."""

    input: Rate
    """For a million tokens that are not cached."""
    output: Rate
    """For a million tokens of replies, thinking included."""
    cache_read: Rate | None = None
    """Default: as much as input."""
    cache_write: Rate | None = None
    """Default: input times 1.25 for a five-minute cache, and times 2 for an hour's."""


class ModelSpec(Section):
    """A model, the server that runs it, and the options of its requests."""

    name: Words
    """The model's id at the server."""
    api: Annotated[Api | None, choice()] = None
    """Default: anthropic if the name starts with claude, else openai."""
    base_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    """The server. Default: ANTHROPIC_BASE_URL or OPENAI_BASE_URL, else the vendor."""
    api_key_env: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """The name of the variable that holds the key, never the key itself."""
    effort: Annotated[str, choice()] | None = None
    """How hard the model thinks, such as high."""
    max_tokens: Count | None = None
    """The longest reply, thinking included."""
    context_window: Count | None = None
    """In tokens. Default: what the server says."""
    cache: Annotated[Literal["auto", "5m", "1h", "off"], choice(false="off")] = "auto"
    """The lifetime of Anthropic's prompt cache. auto takes 1h if commands may be long."""
    stall_timeout: Duration = 300
    """How long the server may send nothing."""
    extra: dict[str, Json] = {}
    """More fields for the body of each request."""
    price: Price | None = None
    """In US dollars. Default: the list price, where one is known."""

    @property
    def effective_api(self) -> Api:
        """`api`, or its default."""
        return self.api or ("anthropic" if self.name.startswith("claude") else "openai")
