"""The part of task.toml that bears on a run. As in Harbor, other keys are ignored."""

import math
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from orchestrator.task.load.problems import KeyPath, Problems, refusal
from orchestrator.task.sections.sandbox.network import AllowedHost
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.limits import MAX_GOAL_FILE_BYTES

_Table = TypeVar("_Table", bound="HarborTable")
_THIS_MACHINE = [*map(ip_network, ("127.0.0.0/8", "0.0.0.0/8", "::/127", "::ffff:0:0/96"))]
_LONGEST_HEALTH_PAUSE = 1.0  # seconds


class HarborTable(BaseModel):
    """The base of every table in Harbor's task.toml."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)


class Phase(HarborTable):
    """The network keys that Harbor's environment, agent and verifier share."""

    network_mode: Literal["public", "no-network", "allowlist"] | None = None
    allowed_hosts: list[str] | None = None


class McpEntry(HarborTable):
    """One of `[[environment.mcp_servers]]`."""

    name: str
    transport: str = "sse"
    command: str | None = None
    args: list[str] = []


class HarborHealthcheck(HarborTable):
    """The `[environment.healthcheck]` table."""

    command: str
    interval_sec: float = Field(5, ge=0, allow_inf_nan=False)
    timeout_sec: float = 30
    start_period_sec: float = Field(0, ge=0, allow_inf_nan=False)
    retries: int = 3

    def as_keys(self) -> dict[str, object]:
        """It waits as long as Harbor would, but looks more often, since each scoring waits too."""
        patience = self.start_period_sec + max(self.retries - 1, 0) * self.interval_sec
        interval = min(self.interval_sec, _LONGEST_HEALTH_PAUSE) or _LONGEST_HEALTH_PAUSE
        return {
            "command": self.command,
            "retries": max(math.ceil(patience / interval) + 1, self.retries),
            "interval": f"{interval}s",
            "timeout": f"{self.timeout_sec}s",
        }


class Environment(Phase):
    """The `[environment]` table: the container and its resources."""

    env: dict[str, str] = {}
    docker_image: str | None = None
    os: str = "linux"
    workdir: str | None = None
    cpus: float | None = None
    memory_mb: int | None = None
    memory: str | None = None  # before memory_mb
    allow_internet: bool = True  # before network_mode
    gpus: int | None = None
    tpu: object = None
    mcp_servers: list[McpEntry] = []
    skills_dir: str | None = None
    healthcheck: HarborHealthcheck | None = None

    def network_in(self, phase: Phase) -> bool | list[str]:
        """As the `network` key says it."""
        rule = phase if phase.network_mode else self
        if rule.network_mode == "allowlist":
            return [host for host in rule.allowed_hosts or () if not _is_loopback(host)] or False
        return rule.network_mode == "public" if rule.network_mode else self.allow_internet


def _is_loopback(host: str) -> bool:
    """In Harbor that is the container itself. In our list it would be the user's machine."""
    with suppress(ValueError):
        allowed = AllowedHost.parse(host).host
        if isinstance(allowed, str):
            return allowed == "localhost"
        # A list of every address is not dropped, since the `network` key explains what to write.
        return allowed.prefixlen > 0 and any(allowed.overlaps(each) for each in _THIS_MACHINE)
    return False


class HarborAgent(Phase):
    """The `[agent]` table."""

    timeout_sec: float | None = None
    user: str | None = None


class Verifier(Phase):
    """The `[verifier]` table: how the tests are run."""

    timeout_sec: float = 600
    env: dict[str, str] = {}
    user: str | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: object = None

    @property
    def is_separate(self) -> bool:
        mode = self.environment_mode
        return mode == "separate" if mode else self.environment is not None


class Solution(HarborTable):
    """The `[solution]` table."""

    env: dict[str, str] = {}


class Artifact(HarborTable):
    """A path that is copied from the agent's container to a separate verifier."""

    source: str
    exclude: list[str] = []
    service: str | None = None


class Config(HarborTable):
    """A whole task.toml."""

    schema_version: str = Field("1", validation_alias=AliasChoices("schema_version", "version"))
    environment: Environment = Field(default_factory=Environment)
    agent: HarborAgent = Field(default_factory=HarborAgent)
    verifier: Verifier = Field(default_factory=Verifier)
    solution: Solution = Field(default_factory=Solution)
    artifacts: list[str | Artifact] = []
    steps: object = None


def read_config(file: Path) -> Config:
    """Raises InputError, which names everything in the task that cannot be honoured."""
    try:
        data = tomllib.loads(read_text(file, MAX_GOAL_FILE_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise refusal(str(file), (), f"this is not valid TOML: {error}; fix it") from None
    config = read_table(Config, data, file)
    refuse_features(file, _unsupported(config, file.parent))
    return config


def read_table(table: type[_Table], data: object, file: Path, path: KeyPath = ()) -> _Table:
    """`data` is what `file` has at `path`. Raises InputError."""
    problems = Problems()
    try:
        return table.model_validate(data)
    except ValidationError as invalid:
        for fault in invalid.errors():
            message = fault["msg"].replace("Input should", "this must")
            message = re.sub(r"^Value error, | or instance of \w+", "", message)
            problems.add(str(file), (*path, *fault["loc"]), message)
        problems.raise_if_any()
        raise


def refuse_features(file: Path, features: Iterable[tuple[KeyPath, str]]) -> None:
    """Raises InputError, unless there are none."""
    problems = Problems()
    for key, feature in features:
        problems.add(str(file), key, f"{feature} are not supported; run this task with Harbor")
    problems.raise_if_any()


def _unsupported(config: Config, folder: Path) -> Iterator[tuple[KeyPath, str]]:
    if config.schema_version.partition(".")[0] != "1":
        yield ("schema_version",), "versions other than 1.x"
    if config.steps:
        yield ("steps",), "multi-step tasks"
    if config.verifier.collect:
        yield ("verifier", "collect"), "collection hooks"
    yield from _in_table(("agent",), config.agent)
    yield from _in_table(("environment",), config.environment)
    yield from _in_table(("verifier",), config.verifier)
    if config.verifier.environment:
        yield from _in_table(("verifier", "environment"), config.verifier.environment)
    for number, artifact in enumerate(config.artifacts if config.verifier.is_separate else ()):
        if isinstance(artifact, Artifact) and artifact.exclude:
            yield ("artifacts", number, "exclude"), "exclusions from a verifier's artifacts"
        if isinstance(artifact, Artifact) and artifact.service not in (None, "main"):
            yield ("artifacts", number, "service"), "artifacts from sidecars"
    for number, server in enumerate(config.environment.mcp_servers):
        if server.transport != "stdio":
            yield ("environment", "mcp_servers", number), "MCP servers at a URL, such as sidecars,"
    if (folder / "trajectory.json").exists():
        yield ("trajectory.json",), "conversations to start from"


def _in_table(table: KeyPath, phase: Phase) -> Iterator[tuple[KeyPath, str]]:
    # To ignore such a list would open the whole network.
    if phase.network_mode in (None, "public") and phase.allowed_hosts:
        yield (*table, "allowed_hosts"), 'allow-lists without network_mode = "allowlist"'
    if isinstance(phase, Environment) and phase.os.lower() != "linux":
        yield (*table, "os"), "Windows containers"
    if isinstance(phase, Environment) and phase.tpu:
        yield (*table, "tpu"), "TPUs"
