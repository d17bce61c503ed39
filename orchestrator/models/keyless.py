"""Stands for a model that only an agent's own login can reach."""

from orchestrator.models.base import Completion, ModelLimits, ModelRequest, Progress, Rejected
from orchestrator.models.claude import known_limits


class Keyless:
    def __init__(self, name: str) -> None:
        self._name = name

    async def limits(self) -> ModelLimits:
        return known_limits(self._name)

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        progress.refused = True
        raise Rejected(f"The supervisor has no API key for {self._name}, so it cannot ask it.")

    async def close(self) -> None:
        pass
