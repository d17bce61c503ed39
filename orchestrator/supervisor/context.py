"""What a supervisor holds while it runs, shared by all lanes."""

from dataclasses import dataclass
from typing import Self

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal
from orchestrator.sandbox.base import Backend
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.support.templates import Templates


class RunPrompts(Templates):
    """The prompts of one run: the shipped ones, with the copies of its task's own."""

    def __init__(self, folder: RunFolder, state: RunState) -> None:
        own = [name for name, path in state.task.prompts if path]
        super().__init__({name: folder.given(f"{name}.j2") for name in own})
        self._state = state

    def system(self, name: str, /, **values: object) -> str:
        """Every system prompt is made here, so that no custom one can drop the rules."""
        rules = self.render("rules", rules=self._state.rules)
        return f"{self.render(name, **values)}\n\n{rules}".strip()


@dataclass(frozen=True)
class RunContext:
    """The journal, sandbox backend, prompts and snapshots of a run that is being supervised."""

    journal: Journal
    backend: Backend
    prompts: RunPrompts
    snapshots: Snapshots

    @classmethod
    def of(cls, journal: Journal, backend: Backend) -> Self:
        folder = journal.folder
        return cls(journal, backend, RunPrompts(folder, journal.state), Snapshots(folder.snapshots))

    @property
    def state(self) -> RunState:
        return self.journal.state
