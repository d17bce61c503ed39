"""The keys that name MCP servers."""

import re
import shlex
from typing import Annotated

from pydantic import AfterValidator, model_validator

from orchestrator.task.sections.base import Section
from orchestrator.task.sections.sandbox.spec import Arguments, Variables
from orchestrator.task.sections.types import Words


class McpServer(Section):
    """An MCP server that talks over standard input and output, started inside the sandbox."""

    command: Words
    """A program in the sandbox. Without `args`, it may be a whole command line."""
    args: Arguments = ()
    """The program's arguments. No shell reads them."""
    env: Variables = {}
    """Environment variables for the server, besides those of `sandbox.env`."""

    @model_validator(mode="after")
    def _is_a_program(self) -> "McpServer":
        if re.match(r"https?://", self.argv[0]):
            raise ValueError("only servers that run in the sandbox are supported; name a program")
        return self

    @property
    def argv(self) -> list[str]:
        return [self.command, *self.args] if self.args else shlex.split(self.command)


def _server_names(servers: dict[str, McpServer]) -> dict[str, McpServer]:
    for name in servers:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", name):
            raise ValueError(
                f"{name!r} cannot name a server; use up to 32 letters, digits, _ and -"
            )
    return servers


McpServers = Annotated[dict[str, McpServer], AfterValidator(_server_names)]
