"""The keys that say where the agent works."""

import posixpath
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from orchestrator.task.sections.base import Section, adapter_for
from orchestrator.task.sections.sandbox.cluster import (
    Namespace,
    PodPatch,
    refuse_what_needs_this_machine,
)
from orchestrator.task.sections.sandbox.kinds import (
    CLUSTER_KEYS,
    KINDS,
    Capabilities,
    SandboxKind,
    remote_engine,
)
from orchestrator.task.sections.sandbox.network import Network
from orchestrator.task.sections.sandbox.secrets import SecretNames
from orchestrator.task.sections.types import (
    Count,
    Duration,
    Flag,
    Gpus,
    HostPath,
    Mount,
    Number,
    Patterns,
    Pause,
    Size,
    Source,
    Words,
    choice,
    listed,
    split_mount,
)

AS_IN_IMAGE = "image"  # as a workdir, a user or an entrypoint: the image's own
KEEP_ALIVE = ("sh", "-c", "sleep infinity")  # the arguments that Harbor gives an entrypoint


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


def cannot_keep_list(kind: SandboxKind, key: str) -> str:
    return (
        f"a {kind} sandbox cannot keep to an allow-list; write true for {key}, "
        "or use sandbox.kind: docker or bubblewrap"
    )


def _variables(env: dict[str, str]) -> dict[str, str]:
    for name in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError(f"{name!r} cannot name a variable; use letters, digits and _")
    return env


def _flag_or_patterns(value: object) -> object:
    with suppress(ValidationError):
        return adapter_for(Flag).validate_python(value)
    try:
        return adapter_for(Patterns).validate_python(value)
    except ValidationError as error:  # or the union would ask only for true or false
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _words_of(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


Arguments = Annotated[tuple[str, ...], BeforeValidator(_words_of)]
Variables = Annotated[dict[str, str], AfterValidator(_variables)]
Mounts = Annotated[tuple[Mount, ...], BeforeValidator(listed)]


class Workspace(Section):
    """The `workspace` section: where the agent's files come from."""

    source: Source | None = None
    """A folder or git URL. Default: the workspace starts empty."""
    from_image: Flag = False
    """Start from the image's files at `sandbox.workdir`, with the source copied over them."""
    exclude: Patterns = ()
    """Paths to leave out of the copy. A pattern without a slash applies at any depth."""


class Setup(Section):
    """The `setup` section: a command that prepares the sandbox before the agent starts."""

    command: Words
    """The command to run. The files and packages that it makes are kept, but not its processes."""
    network: Network = True
    """The network for setup: `true`, `false`, or a list of hosts such as `[pypi, example.org]`."""
    secrets: SecretNames = ()
    """Names of your environment variables that only setup gets, besides `sandbox.secrets`."""
    timeout: Duration = 3600
    """How long the command may take."""
    cache: Annotated[bool | Patterns, BeforeValidator(_flag_or_patterns)] | None = None
    """The files that setup reads. Later runs reuse its work until one of them changes. Write `true`
    for the whole workspace."""

    @property
    def is_cached(self) -> bool:
        return self.cache not in (None, False)  # an empty list is a cache that no file affects


class Healthcheck(Section):
    """A command that must pass before the agent works in a sandbox that has just started."""

    command: Words
    """A command that exits with 0 once the sandbox is ready."""
    retries: Count = 30
    """How many times the command is tried."""
    interval: Pause = 1
    """The pause between two tries."""
    timeout: Duration = 30
    """How long one try may take."""


class Machine(Section):
    """What may differ between the agent's sandbox and the scorer's."""

    image: Words | None = None
    """A Docker image, pulled if it is missing."""
    build: HostPath | None = None
    """A Dockerfile to build, in place of `image`."""
    workdir: Annotated[Words, AfterValidator(_workdir)] | None = None
    """Where the workspace is mounted. Default: /workspace. `image` takes the image's own."""
    user: Annotated[Words, AfterValidator(_user)] | None = None
    """Who runs commands. Default: root. `image` takes the image's own."""
    entrypoint: Arguments | None = None
    """A program to run in the background when the sandbox starts. `image` takes the image's own."""
    cpus: Annotated[Number, Field(gt=0)] | None = None
    """The most processor cores that the sandbox may use, such as `4`."""
    memory: Size | None = None
    """The most memory that the sandbox may use, such as `8g`."""
    gpus: Gpus | None = None
    """The GPUs that the sandbox gets: `all`, a count, or a list of ids such as `[0]`."""
    network: Network | None = None
    """The network: `true`, `false`, or a list of hosts such as `[pypi, example.org]`."""
    env: Variables = {}
    """Variables for every command. Nothing else of your environment gets in."""
    secrets: SecretNames = ()
    """Names of your environment variables to pass on, such as `[HF_TOKEN]`. Their values are never
    stored or shown."""

    @model_validator(mode="after")
    def _has_one_image(self) -> Self:
        if self.image and self.build:
            raise ValueError("give either image or build, not both")
        return self


class SandboxSpec(Machine):
    """The `sandbox` section: its kind, network, mounts and limits."""

    kind: Annotated[SandboxKind, choice()] = "docker"
    """What runs the agent's commands. A `host` sandbox isolates nothing."""
    transport: Annotated[Literal["auto", "mount", "stream"], choice()] = "auto"
    """How files reach the sandbox: in a shared folder, or over a stream. `auto` tries the
    folder first."""
    network: Network = False
    """The network for the agent and the scorer: `true`, `false`, or a list of hosts such as
    `[pypi, example.org]`."""
    pids: Count | None = None
    """The most processes and threads. Default: 8192."""
    mounts: Mounts = ()
    """Folders of yours to mount, as `SOURCE:TARGET`. Each is read-only unless it ends in `:rw`."""
    rehearsal_mounts: Mounts = ()
    """More mounts for `--rehearse` only, such as a known solution that no real agent may see."""
    healthcheck: Healthcheck | None = None
    """A command that passes once what the entrypoint starts is ready."""
    skills_dir: Words | None = None
    """A folder of skills in the image, which the agent gets like those of `skills`."""
    command_timeout: Duration = 600
    """How long one command of the agent's may take."""
    context: Words | None = None
    """For Kubernetes: a context of your kubeconfig. Default: the current one."""
    namespace: Namespace | None = None
    """For Kubernetes: the namespace of the pods. Default: that of the context."""
    pod: PodPatch | None = None
    """For Kubernetes: a patch for each pod, such as `{spec: {nodeSelector: {pool: gpu}}}`."""
    storage: Size | None = None
    """For Kubernetes: the size of the workspace's volume. Default: 10g."""
    storage_class: Words | None = None
    """For Kubernetes: the class of that volume. Default: the cluster's."""
    start_timeout: Duration | None = None
    """For Kubernetes: how long a pod may wait for a node and for its image. Default: 15m."""

    @property
    def capabilities(self) -> Capabilities:
        return KINDS[self.kind]

    @property
    def mounted_here(self) -> list[Path]:
        """The sources of `mounts`, unless they are on a remote engine's machine."""
        sources = [Path(split_mount(mount)[0]) for mount in self.mounts]
        return [] if sources and remote_engine(self.kind) else sources

    @property
    def secret_variables(self) -> dict[str, str]:
        """The secret that each variable holds. In `env`, `${NAME}` gives one a second name."""
        references = {f"${{{name}}}": name for name in self.secrets}
        renamed = {name: references[text] for name, text in self.env.items() if text in references}
        return {name: name for name in self.secrets} | renamed

    @model_validator(mode="after")
    def _can_be_honoured(self) -> Self:
        if self.capabilities.in_cluster:
            refuse_what_needs_this_machine(dict(self))
        for key in self.capabilities.unsupported_keys:
            if getattr(self, key):
                other = "kubernetes" if key in CLUSTER_KEYS else "docker"
                raise ValueError(
                    f"a {self.kind} sandbox cannot apply {key}; remove it, or use kind: {other}"
                )
        if isinstance(self.network, tuple) and not self.capabilities.isolated:
            raise ValueError(cannot_keep_list(self.kind, "network"))
        return self

    def under(self, other: Machine | None) -> Self:
        """This sandbox, with whatever `other` sets."""
        if other is None:
            return self
        changes = {key: value for key, value in other if value is not None}
        if other.image or other.build:
            changes |= {"image": other.image, "build": other.build, "entrypoint": other.entrypoint}
        added = {"env": self.env | other.env, "secrets": (*self.secrets, *other.secrets)}
        return self.but(**changes | added)
