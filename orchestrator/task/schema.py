"""The keys of task.yaml. Validation here looks at no file, so a stored task always opens."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from orchestrator.records import Api
from orchestrator.task.compare import Compare
from orchestrator.task.schedule import Schedule
from orchestrator.task.section import Allowance, Section
from orchestrator.task.values import (
    Count,
    Duration,
    Flag,
    Gpus,
    HostPath,
    Json,
    Money,
    Mount,
    Name,
    Number,
    Patterns,
    Pause,
    Rate,
    Size,
    Source,
    Tally,
    Words,
    choice,
    listed,
)


class Workspace(Section):
    source: Source | None = None
    exclude: Patterns = ()


class Setup(Section):
    command: Words
    network: Flag = True
    timeout: Duration = 3600


class Price(Section):
    """US dollars per million tokens."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class ModelSpec(Section):
    name: Words
    api: Annotated[Api | None, choice()] = None
    base_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    api_key_env: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    effort: Annotated[str, choice()] | None = None
    max_tokens: Count | None = None
    context_window: Count | None = None
    cache: Annotated[Literal["auto", "5m", "1h", "off"], choice(false="off")] = "auto"
    stall_timeout: Duration = 300
    extra: dict[str, Json] = {}
    price: Price | None = None

    @property
    def dialect(self) -> Api:
        return self.api or ("anthropic" if self.name.startswith("claude") else "openai")


class SandboxSpec(Section):
    kind: Annotated[Literal["docker", "bubblewrap", "host"], choice()] = "docker"
    image: Words | None = None
    build: HostPath | None = None
    cpus: Annotated[Number, Field(gt=0)] | None = None
    memory: Size | None = None
    pids: Count | None = None
    gpus: Gpus | None = None
    network: Flag = False
    env: dict[str, str] = {}
    mounts: Annotated[tuple[Mount, ...], BeforeValidator(listed)] = ()
    command_timeout: Duration = 600

    @field_validator("env")
    @classmethod
    def _names_are_variables(cls, env: dict[str, str]) -> dict[str, str]:
        for name in env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"{name!r} cannot name a variable; use letters, digits and _")
        return env

    @model_validator(mode="after")
    def _can_be_honoured(self) -> Self:
        if self.image and self.build:
            raise ValueError("give either image or build, not both")
        needs_docker = ["cpus", "memory", "pids", "gpus"] if self.kind != "docker" else []
        for key in needs_docker + (["mounts"] if self.kind == "host" else []):
            if getattr(self, key):
                raise ValueError(
                    f"a {self.kind} sandbox cannot apply {key}; remove it, or use kind: docker"
                )
        return self


class Budget(Allowance):
    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not (self.time or self.tokens or self.cost or self.steps):
            raise ValueError(
                "a run needs a limit of time, tokens, cost or steps, "
                "such as budget: {time: 6h, cost: 40}"
            )
        return self


class Reset(Section):
    enabled: Flag = True
    every: Duration | None = None
    context: Count | None = None
    tokens: Count | None = None
    cost: Money | None = None
    steps: Count | None = None
    attempts: Count | None = None
    grace: Pause = 300


class NoteSpec(Section):
    max_tokens: Annotated[Count, Field(ge=50)] = 1000
    review: Duration | None = None
    timeout: Duration = 600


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


class Prompts(Section):
    system: HostPath | None = None
    first: HostPath | None = None
    instance: HostPath | None = None
    note: HostPath | None = None


class Task(Section):
    """A validated task: what to do, with which model, where, for how long, and how it is scored."""

    name: Name
    goal: Words
    rules: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    workspace: Workspace = Field(default_factory=Workspace)
    setup: Setup | None = None
    briefing: Words | None = None
    model: ModelSpec
    agent: Annotated[Literal["builtin"], choice()] = "builtin"
    sandbox: SandboxSpec = Field(default_factory=SandboxSpec)
    budget: Budget
    patience: Pause = 6 * 3600
    strategy: Words = "memento"
    reset: Reset = Field(default_factory=Reset)
    carry: Annotated[tuple[Literal["note"], ...], BeforeValidator(listed)] = ("note",)
    restore: Annotated[Literal["none", "best"], choice(false="none")] = "none"
    note: NoteSpec = Field(default_factory=NoteSpec)
    prompts: Prompts = Field(default_factory=Prompts)
    score: Score | None = None
    done: Done | None = None
    schedule: Schedule | None = None
    compare: Compare = Field(default_factory=Compare)
    rehearsal: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()

    @model_validator(mode="after")
    def _has_what_its_strategy_needs(self) -> Self:
        if self.restore == "best" and self.score is None:
            raise ValueError("restore: best needs a score. Add one, or choose another strategy")
        return self

    @property
    def hidden_folders(self) -> dict[str, Path]:
        checks = {"score": self.score, "done": self.done}
        return {name: check.hidden for name, check in checks.items() if check and check.hidden}

    @property
    def is_reviewed(self) -> bool:
        """Whether a fresh reviewer must agree that it is done."""
        return self.done.review if self.done else self.score is None

    def dump(self) -> dict[str, Any]:
        """Plain data that Task.model_validate reads back."""
        return self.model_dump(mode="json")
