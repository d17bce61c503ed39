"""The keys that say where the agent works."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from orchestrator.task.section import Section
from orchestrator.task.values import (
    Count,
    Duration,
    Flag,
    Gpus,
    HostPath,
    Mount,
    Number,
    Patterns,
    Size,
    Source,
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
