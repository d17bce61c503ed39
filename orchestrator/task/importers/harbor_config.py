"""The part of task.toml that bears on a run. As in Harbor, other keys are ignored."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from orchestrator.task.load.problems import KeyPath, Problems, refusal
from orchestrator.task.yaml.encoding import read_text
from orchestrator.task.yaml.limits import MAX_GOAL_FILE_BYTES

_COMPOSE = ("docker-compose.yaml", "docker-compose.yml")


class HarborTable(BaseModel):
    """The base of every table in Harbor's task.toml."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)


class Phase(HarborTable):
    """The network keys that Harbor's environment, agent and verifier share."""

    network_mode: Literal["public", "no-network", "allowlist"] | None = None
    allowed_hosts: object = None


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
    mcp_servers: object = None
    skills_dir: object = None
    healthcheck: object = None

    def is_online(self, phase: Phase) -> bool:
        mode = phase.network_mode or self.network_mode
        return mode == "public" if mode else self.allow_internet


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
    problems = Problems()
    try:
        config = Config.model_validate(tomllib.loads(read_text(file, MAX_GOAL_FILE_BYTES)))
    except tomllib.TOMLDecodeError as error:
        raise refusal(str(file), (), f"this is not valid TOML: {error}; mend it") from None
    except ValidationError as invalid:
        for fault in invalid.errors():
            problems.add(str(file), fault["loc"], fault["msg"].replace("Input should", "this must"))
    else:
        for key, feature in _unsupported(config, file.parent):
            problems.add(str(file), key, f"{feature} are not supported; run this task with Harbor")
    problems.raise_if_any()
    return config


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
    for path in (f"{part}/{name}" for part in ("environment", "tests") for name in _COMPOSE):
        if (folder / path).exists() and (config.verifier.is_separate or "tests/" not in path):
            yield (path,), "Compose files and their sidecars"
    if (folder / "trajectory.json").exists():
        yield ("trajectory.json",), "conversations to start from"


def _in_table(table: KeyPath, phase: Phase) -> Iterator[tuple[KeyPath, str]]:
    found = {"network_mode": phase.network_mode == "allowlist" and "network allow-lists"}
    if phase.network_mode in (None, "public"):  # to ignore the list would open the whole network
        found["allowed_hosts"] = bool(phase.allowed_hosts) and "network allow-lists"
    if isinstance(phase, Environment):
        found |= {
            "os": phase.os.lower() != "linux" and "Windows containers",
            "tpu": bool(phase.tpu) and "TPUs",
            "mcp_servers": bool(phase.mcp_servers) and "MCP servers",
            "skills_dir": bool(phase.skills_dir) and "skills",
            "healthcheck": bool(phase.healthcheck) and "health checks",
        }
    return (((*table, key), feature) for key, feature in found.items() if feature)
