"""The keys that say where the agent works."""

import posixpath
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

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

AS_IN_IMAGE = "image"  # as a workdir or a user: the image's own


def _workdir(text: str) -> str:
    if text == AS_IN_IMAGE:
        return text
    path = "/" + posixpath.normpath(text).lstrip("/")
    if not text.startswith("/") or path.split("/")[1] in ("", ".orchestrate", "proc", "sys"):
        raise ValueError(f"{text!r} cannot hold the workspace; write a path like /app, or `image`")
    return path


def _user(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(:\w[\w.-]*)?", text):
        raise ValueError(f"{text!r} names no user; write a name, a number, or `image`")
    return text


def _variables(env: dict[str, str]) -> dict[str, str]:
    for name in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError(f"{name!r} cannot name a variable; use letters, digits and _")
    return env


Mounts = Annotated[tuple[Mount, ...], BeforeValidator(listed)]


class Workspace(Section):
    source: Source | None = None
    from_image: Flag = False  # the image's files at the workdir, with `source` laid over them
    exclude: Patterns = ()


class Setup(Section):
    command: Words
    network: Flag = True
    timeout: Duration = 3600


class Machine(Section):
    """What may differ between the agent's sandbox and the scorer's."""

    image: Words | None = None
    build: HostPath | None = None
    workdir: Annotated[Words, AfterValidator(_workdir)] | None = None
    user: Annotated[Words, AfterValidator(_user)] | None = None
    cpus: Annotated[Number, Field(gt=0)] | None = None
    memory: Size | None = None
    gpus: Gpus | None = None
    network: Flag | None = None
    env: Annotated[dict[str, str], AfterValidator(_variables)] = {}

    @model_validator(mode="after")
    def _has_one_image(self) -> Self:
        if self.image and self.build:
            raise ValueError("give either image or build, not both")
        return self


class SandboxSpec(Machine):
    kind: Annotated[Literal["docker", "bubblewrap", "host"], choice()] = "docker"
    network: Flag = False
    pids: Count | None = None
    mounts: Mounts = ()
    rehearsal_mounts: Mounts = ()  # such as a known solution, which no real agent may see
    command_timeout: Duration = 600

    @model_validator(mode="after")
    def _can_be_honoured(self) -> Self:
        needs_docker = ["cpus", "memory", "pids", "gpus", "workdir", "user"]
        beyond = {"bubblewrap": needs_docker, "host": [*needs_docker, "mounts", "rehearsal_mounts"]}
        for key in beyond.get(self.kind, ()):
            if getattr(self, key):
                raise ValueError(
                    f"a {self.kind} sandbox cannot apply {key}; remove it, or use kind: docker"
                )
        return self

    def under(self, other: Machine | None) -> Self:
        """This sandbox, with whatever `other` sets."""
        if other is None:
            return self
        changes = {key: value for key, value in other if value is not None}
        if other.image or other.build:
            changes |= {"image": other.image, "build": other.build}
        return self.but(**changes | {"env": self.env | other.env})
