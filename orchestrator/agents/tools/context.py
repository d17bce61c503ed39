"""What a toolset is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestrator.journal.writer import Journal
from orchestrator.meter.sizes import sizes
from orchestrator.sandbox.base import Sandbox
from orchestrator.task.schema import Task

if TYPE_CHECKING:
    from orchestrator.agents.builtin import BuiltinAgent


@dataclass(frozen=True)
class ToolContext:
    """Tools work through the sandbox, and never on the host's files."""

    journal: Journal
    lane: int
    sandbox: Sandbox
    sub_agent: Callable[[], "BuiltinAgent"]
    sub_agent_system: Callable[[], str]

    @property
    def task(self) -> Task:
        return self.journal.state.task

    @property
    def output_limit(self) -> int:
        """The bytes that a long result is cut to."""
        return sizes(self.journal.state).output
