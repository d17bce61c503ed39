"""The `compare` section: which arms to run, and how often."""

from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    field_serializer,
    model_validator,
)

from orchestrator.task.load.problems import either
from orchestrator.task.sections.base import Section, adapter_for
from orchestrator.task.sections.types import Count, Json, Name, Words

USUAL_CONTROL = "continue"
MOST_REPEATS = 1000

Overlay = dict[Any, Any]  # Any, so that keys and values still say where they were written


def arm_name(strategy: str) -> str:
    """A preset goes by its name, and a strategy file by its stem."""
    path = PurePath(strategy)
    return path.stem if path.suffix in (".yaml", ".yml") else path.name


def _arms(value: Any) -> Any:
    arms = [part.strip() for part in value.split(",")] if isinstance(value, str) else value
    if not isinstance(arms, list | tuple | dict) or not all(isinstance(a, str) for a in arms):
        raise ValueError("write a list of strategies, or a map from each arm's name to its keys")
    names = [*arms] if isinstance(arms, dict) else [arm_name(arm) for arm in arms]
    if len(names) < 2:
        raise ValueError("a comparison needs two arms or more, such as [memento, continue]")
    for name in names:
        try:
            adapter_for(Name).validate_python(name)
        except ValidationError as error:
            raise error.errors()[0]["ctx"]["error"] from None
        if names.count(name) > 1:
            raise ValueError(f"{name} is named twice; keep one")
    return arms


class Compare(Section):
    """The `compare` section: the arms, the control and the number of repeats."""

    arms: Annotated[tuple[Words, ...] | dict[Words, Overlay], BeforeValidator(_arms)] = (
        "memento",
        USUAL_CONTROL,
    )
    """What to compare: a list of strategies, or a map from each arm's name to its own task keys."""
    control: Words | None = None
    """The arm that the others are measured against. Default: `continue`, or else the last arm."""
    repeats: Annotated[Count, Field(le=MOST_REPEATS)] = 5
    """How many runs each arm gets."""
    max_repeats: Annotated[Count, Field(le=MOST_REPEATS)] | None = None
    """In place of `repeats`: stop once the answer is clear, or after this many runs of each arm."""

    @model_validator(mode="after")
    def _control_is_an_arm(self) -> Self:
        if self.control and self.control not in self.overlays:
            raise ValueError(f"control must be one of the arms: {either(self.overlays)}")
        return self

    @field_serializer("arms")
    def _as_typed(self, arms: object) -> object:
        """Stored as text, the number in `extra: {top_k: 5}` would come back quoted."""
        return adapter_for(Json).validate_python(arms)

    @property
    def overlays(self) -> dict[str, Overlay]:
        if isinstance(self.arms, dict):
            return self.arms
        return {arm_name(strategy): {"strategy": strategy} for strategy in self.arms}
