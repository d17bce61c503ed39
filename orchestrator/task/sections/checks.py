"""The keys that say how work is measured: `score` and `done`."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from orchestrator.task.sections.base import Section
from orchestrator.task.sections.sandbox.spec import Machine
from orchestrator.task.sections.types import (
    Count,
    Duration,
    Flag,
    Gain,
    HostPath,
    Json,
    Number,
    Patterns,
    ResultFiles,
    Tally,
    Words,
    choice,
    listed,
)

Place = Literal["clean", "copy", "live", "separate"]


class Check(Section):
    """What `score` and `done` share: a command, and how it is kept from the agent."""

    editable: Patterns = ()
    """Only these paths come from the agent. The rest is as it was after setup."""
    protect: Patterns = ()
    """These paths are checked as they were after setup."""
    hidden: HostPath | None = None
    """A folder of yours that is at $GRADER only while the check runs."""
    where: Annotated[Place, choice()] = Field("clean", alias="in")
    """A snapshot in a new sandbox, a copy of the live one, the live one, or another image."""
    timeout: Duration = 600
    """For each run of the command."""
    show_output: Flag | None = None
    """Whether the agent sees the output. Default: yes, unless the grader is hidden."""

    @property
    def shows_output(self) -> bool:
        # A hidden grader's output can quote the grader, so showing it takes a decision.
        return not self.is_secret if self.show_output is None else self.show_output

    @property
    def is_secret(self) -> bool:
        return self.hidden is not None or self.where == "separate"


class Score(Check):
    """How the work is measured with a number."""

    command: Words
    """Runs in the workspace, and prints a number."""
    direction: Annotated[
        Literal["minimize", "maximize"],
        choice(min="minimize", minimise="minimize", max="maximize", maximise="maximize"),
    ]
    """Which way is better."""
    pattern: str | None = None
    """A regular expression with one group. Default: the output ends with a number or JSON."""
    file: ResultFiles = ()
    """JSON files that the command writes, which are read instead of its output."""
    metric: Words | None = None
    """The JSON key to read. Dots lead into nested objects, as in eval.rmse."""
    require: dict[str, Json] = {}
    """JSON keys that must have these values, as in {valid: true, seconds: "<2"}."""
    exit_codes: Annotated[tuple[Tally, ...], BeforeValidator(listed), Field(min_length=1)] = (0,)
    """Any other code is a failed attempt."""
    repeats: Count = 1
    """The score is the median of this many runs."""
    confirm: Tally = 0
    """Score the baseline and the winner in turn this many more times at the end, unseen."""
    min_gain: Gain | None = None
    """An attempt that gains less is not a new best. An amount, or a percentage such as 2%."""
    target: Number | None = None
    """Reaching it ends the run."""
    exclusive: Flag = False
    """One scoring at a time among the runs of a folder, for timings."""
    baseline: Annotated[Literal["required", "optional"], choice()] = "required"
    """Whether a failed first scoring stops the run before any spending."""
    visible: Flag = True
    """If false, no agent learns a score, and only the final state counts."""
    setup: Words | None = None
    """A command that runs as root before the scorer's."""
    sandbox: Machine | None = None
    """How the scorer's sandbox differs from the agent's."""
    artifacts: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    """With `in: separate`, the paths that the scorer gets from the agent's sandbox."""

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
        if self.pattern and self.file:
            raise ValueError("pattern reads the output, while file reads JSON files; keep one way")
        if self.confirm and self.where != "clean":
            raise ValueError("confirm needs in: clean, since a past sandbox cannot be had again")
        return self

    @model_validator(mode="after")
    def _suits_where_it_runs(self) -> Self:
        own = self.sandbox or Machine()
        if self.where == "separate":
            if self.editable or self.protect:
                raise ValueError("in: separate gets only artifacts; remove editable and protect")
        elif self.artifacts or own.image or own.build or own.workdir or own.entrypoint:
            raise ValueError(
                "artifacts, and its own image, workdir or entrypoint, need in: separate"
            )
        return self

    @property
    def is_repeatable(self) -> bool:
        """Whether it can score a past snapshot, and not only the sandbox as it stands."""
        return self.where in ("clean", "copy")

    def beats(self, value: float, other: float) -> bool:
        return value < other if self.direction == "minimize" else value > other

    def is_new_best(self, value: float, best: float) -> bool:
        """Whether it beats the best by `min_gain`. Reaching the target is always enough."""
        if not self.beats(value, best):
            return False
        if self.on_target(value) and not self.on_target(best):
            return True
        needed = self.min_gain or 0
        if isinstance(needed, str):
            needed = abs(best) * float(needed.removesuffix("%")) / 100
        gain = abs(value - best)
        return gain >= needed or math.isclose(gain, needed)  # as floats, 0.3 - 0.2 < 0.1

    def on_target(self, value: float) -> bool:
        return self.target is not None and not self.beats(self.target, value)


class Done(Check):
    """How it is decided that the task is finished."""

    command: Words | None = None
    """Exit code 0 means that the task is done."""
    review: Flag = False
    """A fresh reviewer must agree too."""

    @model_validator(mode="after")
    def _decides_somehow(self) -> Self:
        if not (self.command or self.review):
            raise ValueError("give a command, or review: true")
        if self.where == "separate":
            raise ValueError("only score can be in: separate; write clean, copy or live")
        return self
