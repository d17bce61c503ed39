"""What the sections of a task have in common."""

from typing import Self

from pydantic import BaseModel, ConfigDict

from orchestrator.task.values import Count, Duration, Money


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, serialize_by_alias=True, defer_build=True
    )

    def but(self, **changes: object) -> Self:
        """A copy with these changes, which are not validated."""
        return self.model_copy(update=changes)


class Allowance(Section):
    """The five limits on spending, for a run or for a night."""

    time: Duration | None = None
    tokens: Count | None = None
    cost: Money | None = None
    steps: Count | None = None
    instances: Count | None = None
