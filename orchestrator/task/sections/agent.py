"""The keys that say which agent does the work."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from orchestrator.task.sections.base import Section
from orchestrator.task.sections.model import ApiFamily
from orchestrator.task.sections.types import Words, choice

AgentName = Literal["builtin", "pi", "claude-code", "codex"]

_SPEAKS: dict[str | None, ApiFamily] = {"claude-code": "anthropic", "codex": "openai"}


class AgentSpec(Section):
    """The `agent` section: the built-in agent, or an external program."""

    name: Annotated[AgentName | None, choice(claude="claude-code")] = None
    """An agent that orchestrate knows how to run."""
    command: Words | None = None
    """The command that starts an agent of your own, in the sandbox."""
    resume: Words | None = None
    """The command that continues that agent's session after an interruption."""
    login: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """The name of a variable that holds the agent's subscription login. The agent then talks to its
    provider directly, so it can read the login and can exceed the budget."""

    @model_validator(mode="after")
    def _names_one_agent(self) -> Self:
        if bool(self.name) == bool(self.command):
            raise ValueError("give either a name (builtin, pi, claude-code, codex) or a command")
        if self.resume and not self.command:
            raise ValueError("resume goes with a command of your own; remove it")
        if self.login and self.name in (None, "builtin"):
            raise ValueError("login is for pi, claude-code and codex; remove it")
        return self

    @property
    def is_external(self) -> bool:
        return self.name != "builtin"

    @property
    def takes_mcp(self) -> bool:
        return self.name in ("builtin", "claude-code", "codex")

    @property
    def label(self) -> str:
        return self.name or "agent.command"

    @property
    def required_api(self) -> ApiFamily | None:
        """The only one that it speaks, if it does not speak both."""
        return _SPEAKS.get(self.name)


def _shortest(spec: AgentSpec) -> str | dict[str, Any]:
    given = {key: value for key, value in spec if value is not None}
    return spec.label if list(given) == ["name"] else given


AgentChoice = Annotated[
    AgentSpec,
    BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
    PlainSerializer(_shortest),
]
