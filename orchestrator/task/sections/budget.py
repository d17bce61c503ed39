"""The keys that limit a whole run."""

from typing import Self

from pydantic import model_validator

from orchestrator.task.sections.base import Allowance


class Budget(Allowance):
    """What a run may spend. It needs at least one limit."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not (self.time or self.tokens or self.cost or self.steps):
            raise ValueError(
                "a run needs a limit of time, tokens, cost or steps, "
                "such as budget: {time: 6h, cost: 40}"
            )
        return self
