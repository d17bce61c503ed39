"""What a supervisor holds while it runs, shared by all lanes."""

import asyncio
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal
from orchestrator.sandbox.base import Backend, Sandbox
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.startup.skills import SKILLS, Skill, find_skills
from orchestrator.support.templates import Templates


class RunPrompts(Templates):
    """The prompts of one run: the shipped ones, with the copies of its task's own."""

    def __init__(self, folder: RunFolder, state: RunState) -> None:
        own = [name for name, path in state.task.prompts if path]
        super().__init__({name: folder.given(f"{name}.j2") for name in own})
        self._state = state
        self._skills_folder = folder.given(SKILLS)

    @cached_property
    def _skills(self) -> list[Skill]:
        """Those of the image are there only once the run has been prepared."""
        return find_skills([self._skills_folder] if self._skills_folder.is_dir() else [])

    def system(self, name: str, skills_in: Sandbox | None = None, /, **values: object) -> str:
        """Every system prompt is made here, so that no custom one can drop the rules or skills."""
        parts = [self.render(name, **values)]
        if skills_in and self._skills:
            folder = f"{skills_in.control}/bin/{SKILLS}"
            parts.append(self.render("skills", skills=self._skills, folder=folder))
        return "\n\n".join([*parts, self.render("rules", rules=self._state.rules)]).strip()


@dataclass(frozen=True)
class RunContext:
    """The journal, sandbox backend, prompts and snapshots of a run that is being supervised."""

    journal: Journal
    backend: Backend
    prompts: RunPrompts
    snapshots: Snapshots
    checkpoint_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    def of(cls, journal: Journal, backend: Backend) -> Self:
        folder = journal.folder
        snapshots = Snapshots(folder, journal.state.task.snapshots.exclude)
        return cls(journal, backend, RunPrompts(folder, journal.state), snapshots)

    @property
    def state(self) -> RunState:
        return self.journal.state
