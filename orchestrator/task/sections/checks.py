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
    """The only paths whose changes count. All other files are checked as they were after setup."""
    protect: Patterns = ()
    """Paths whose changes do not count. They are checked as they were after setup."""
    hidden: HostPath | None = None
    """A folder of yours that is present, read-only at `$GRADER`, only while the command runs."""
    where: Annotated[Place, choice()] = Field("clean", alias="in")
    """Where the command runs: on the agent's files in a new sandbox (`clean`), in a copy of the
    agent's sandbox (`copy`), in that sandbox itself (`live`), or, for `score` only, in another
    image (`separate`)."""
    timeout: Duration = 600
    """How long one run of the command may take."""
    show_output: Flag | None = None
    """Whether the agent sees the command's output. Default: yes, unless you set `hidden` or `in:
    separate`, since the output could quote the grader."""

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
    """The command that prints the score. It runs in the workspace, and its standard output and
    error are read together."""
    direction: Annotated[
        Literal["minimize", "maximize"],
        choice(min="minimize", minimise="minimize", max="maximize", maximise="maximize"),
    ]
    """Whether a lower or a higher score is better."""
    pattern: str | None = None
    """A regular expression with one group around the score. The last match counts. Default: the
    output must end with a number, a line like `loss: 0.2`, or JSON."""
    file: ResultFiles = ()
    """JSON files that the command writes, which are read instead of its output."""
    metric: Words | None = None
    """The JSON key or the label of the score. Dots lead into objects and lists, as in `eval.rmse`
    or `results.0.mean`. Default: `score`, `reward`, `combined_score`, or the only number."""
    require: dict[str, Json] = {}
    """Conditions on other JSON keys, such as `{valid: true, seconds: "<2"}`. An attempt that does
    not meet them fails."""
    exit_codes: Annotated[tuple[Tally, ...], BeforeValidator(listed), Field(min_length=1)] = (0,)
    """The exit codes that the command may end with. Any other code fails the attempt."""
    repeats: Count = 1
    """How often the command runs for one attempt. The score is the median, and one failure fails
    the attempt."""
    confirm: Tally = 0
    """At the end, score the baseline and the best this many more times each, to see whether the
    gain is more than noise."""
    min_gain: Gain | None = None
    """An attempt must beat the best by this much to replace it. Write an amount, or a percentage of
    the best such as `2%`."""
    target: Number | None = None
    """A score that ends the run when it is reached, even by a gain below `min_gain`."""
    exclusive: Flag = False
    """Let only one run in the runs folder score at a time. Use it when the score is a timing."""
    baseline: Annotated[Literal["required", "optional"], choice()] = "required"
    """With `required`, the run is refused if the untouched workspace cannot be scored."""
    visible: Flag = True
    """If false, the agent learns no score, and only the final state of its files counts."""
    setup: Words | None = None
    """A command that runs as root before each `score.command`."""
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
            raise ValueError(
                "confirm needs in: clean, since it scores earlier files in a new sandbox"
            )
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
    """The command that exits with 0 once the task is finished."""
    review: Flag = False
    """A model with a fresh context must also agree that the goal is met."""

    @model_validator(mode="after")
    def _decides_somehow(self) -> Self:
        if not (self.command or self.review):
            raise ValueError("give a command, or review: true")
        if self.where == "separate":
            raise ValueError("only score can be in: separate; write clean, copy or live")
        return self
