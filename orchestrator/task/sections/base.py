"""What the sections of a task have in common."""

from functools import cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter

from orchestrator.task.sections.types import Count, Duration, Money


@cache
def adapter_for(kind: Any) -> TypeAdapter[Any]:
    """Validates a value outside a section. Building one takes milliseconds, so each is kept."""
    return TypeAdapter(kind)


class Section(BaseModel):
    """The string under each key is what editors and the manual show, through `json_schema`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, serialize_by_alias=True, defer_build=True
    )

    def but(self, **changes: object) -> Self:
        """A copy with these changes, which are not validated."""
        return self.model_copy(update=changes)


class Allowance(Section):
    """The five limits on spending, for a run or for a night."""

    time: Duration | None = None
    """Working time, such as `6h`. Downtime and outages do not count."""
    tokens: Count | None = None
    """All tokens sent and received, cached or not, such as `200M`."""
    cost: Money | None = None
    """US dollars. The model's price must be known."""
    steps: Count | None = None
    """The model's replies to the agent. Notes and judges are not steps."""
    instances: Count | None = None
    """How many instances may start."""
