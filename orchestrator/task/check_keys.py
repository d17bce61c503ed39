"""The keys that say how work is measured: `score` and `done`."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from orchestrator.task.sandbox_keys import Machine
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

Place = Literal["clean", "copy", "live", "separate"]


class Check(Section):
    """What `score` and `done` share: a command, and how it is kept from the agent."""

    protect: Patterns = ()
    hidden: HostPath | None = None
    where: Annotated[Place, choice()] = Field("clean", alias="in")
    timeout: Duration = 600
    show_output: Flag | None = None

    @property
    def shows_output(self) -> bool:
        # A hidden grader's output can quote the grader, so showing it takes a decision.
        return not self.is_secret if self.show_output is None else self.show_output

    @property
    def is_secret(self) -> bool:
        return self.hidden is not None or self.where == "separate"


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
    visible: Flag = True  # if not, no agent learns a score, and only the final state counts
    setup: Words | None = None  # as root, before the command
    sandbox: Machine | None = None  # how the scorer's differs from the agent's
    artifacts: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()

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

    @model_validator(mode="after")
    def _suits_its_place(self) -> Self:
        own = self.sandbox or Machine()
        if self.where == "separate":
            if self.editable or self.protect:
                raise ValueError("in: separate gets only artifacts; remove editable and protect")
        elif self.artifacts or own.image or own.build or own.workdir:
            raise ValueError("artifacts, and an image or workdir of its own, need in: separate")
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
        if self.where == "separate":
            raise ValueError("only score can be in: separate; write clean, copy or live")
        return self
