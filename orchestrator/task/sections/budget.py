"""The keys that limit a whole run."""

from typing import Self

from pydantic import model_validator

from orchestrator.task.sections.base import Allowance
from orchestrator.task.sections.types import Count


class Budget(Allowance):
    """What a run may spend. It needs at least one limit."""

    attempts: Count | None = None
    """Scorings that the agent asks for, failed ones included. It needs a visible score."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not (self.time or self.tokens or self.cost or self.steps or self.attempts):
            raise ValueError(
                "a run needs a limit of time, tokens, cost, steps or attempts, "
                "such as budget: {time: 6h, cost: 40}"
            )
        return self
