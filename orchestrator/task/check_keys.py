"""The keys that say how work is measured: `score` and `done`."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from orchestrator.task.section import Section
from orchestrator.task.values import (
    Count,
    Duration,
    Flag,
    HostPath,
    Json,
    Number,
    Patterns,
    Tally,
    Words,
    choice,
    listed,
)


class Check(Section):
    """What `score` and `done` share: a command, and how it is kept from the agent."""

    protect: Patterns = ()
    hidden: HostPath | None = None
    where: Annotated[Literal["clean", "copy", "live"], choice()] = Field("clean", alias="in")
    timeout: Duration = 600
    show_output: Flag | None = None

    @property
    def shows_output(self) -> bool:
        # A hidden grader's output can quote the grader, so showing it takes a decision.
        return self.hidden is None if self.show_output is None else self.show_output


class Score(Check):
    command: Words
    direction: Annotated[
        Literal["minimize", "maximize"],
        choice(min="minimize", minimise="minimize", max="maximize", maximise="maximize"),
    ]
    pattern: str | None = None
    metric: Words | None = None
    require: dict[str, Json] = {}
    editable: Patterns = ()
    exit_codes: Annotated[tuple[Tally, ...], BeforeValidator(listed), Field(min_length=1)] = (0,)
    repeats: Count = 1
    confirm: Tally = 0
    target: Number | None = None
    exclusive: Flag = False
    baseline: Annotated[Literal["required", "optional"], choice()] = "required"

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            groups = re.compile(pattern or "").groups
        except re.error as error:
            raise ValueError(f"this is not a regular expression: {error}") from None
        if groups > 1:
            raise ValueError("put one group around the number, and write other groups as (?:...)")
        return pattern

    @model_validator(mode="after")
    def _reads_one_way(self) -> Self:
        if self.pattern and (self.metric or self.require):
            raise ValueError("pattern reads text, while metric and require read JSON; keep one way")
        if self.confirm and self.where != "clean":
            raise ValueError("confirm needs in: clean, since a past sandbox cannot be had again")
        return self

    def beats(self, value: float, other: float) -> bool:
        return value < other if self.direction == "minimize" else value > other

    def on_target(self, value: float) -> bool:
        return self.target is not None and not self.beats(self.target, value)


class Done(Check):
    command: Words | None = None
    review: Flag = False

    @model_validator(mode="after")
    def _decides_somehow(self) -> Self:
        if not (self.command or self.review):
            raise ValueError("give a command, or review: true")
        return self
