"""Says what a Harbor task's Compose file says of `main`, in the keys of a sandbox."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from orchestrator.support.units import parse_duration
from orchestrator.task.importers.harbor_config import (
    HarborHealthcheck,
    HarborTable,
    read_table,
    refuse_features,
)
from orchestrator.task.importers.yaml_data import read_yaml
from orchestrator.task.load.problems import KeyPath
from orchestrator.task.sections.sandbox.spec import AS_IN_IMAGE, KEEP_ALIVE

FILE = "docker-compose.yaml"  # Harbor reads no docker-compose.yml

# None of these changes what a lone container's commands can do.
_IGNORED = {
    *("container_name", "expose", "hostname", "init", "labels", "logging", "platform", "ports"),
    *("pull_policy", "restart", "shm_size", "stdin_open", "stop_grace_period", "stop_signal"),
    "tty",
}
# Harbor fills these in from task.toml, which is read anyway.
_SET_BY_HARBOR = dict.fromkeys(("MAIN_IMAGE_NAME", "PREBUILT_IMAGE_NAME", "CPUS", "MEMORY"), "") | {
    "NETWORK_MODE": "",
    "CONTEXT_DIR": ".",
    "TEST_DIR": "/tests",
    **dict.fromkeys(("HOST_AGENT_LOGS_PATH", "ENV_AGENT_LOGS_PATH"), "/logs/agent"),
    **dict.fromkeys(("HOST_VERIFIER_LOGS_PATH", "ENV_VERIFIER_LOGS_PATH"), "/logs/verifier"),
    **dict.fromkeys(("HOST_ARTIFACTS_PATH", "ENV_ARTIFACTS_PATH"), "/logs/artifacts"),
}
_VARIABLE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::?-([^}]*))?([^}]*)\})")


def _interpolated(value: object) -> object:
    def fill(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        known = _SET_BY_HARBOR.get(name, found[3]) if name else "$"
        if known is None:
            raise ValueError(f"${name} is not read from this machine; write its value here")
        return known

    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def _variables(value: object) -> object:
    if isinstance(value, list):
        pairs = (str(item).partition("=") for item in value)
        value = {name: text if equals else None for name, equals, text in pairs}
    return {k: _variable(k, v) for k, v in value.items()} if isinstance(value, dict) else value


def _variable(name: str, value: object) -> object:
    """One that stands for a variable of the user's is written as task.toml would write it."""
    text = f"${{{name}}}" if value is None else value
    found = _VARIABLE.fullmatch(text) if isinstance(text, str) else None
    if found and (source := found[1] or found[2]) and source not in _SET_BY_HARBOR:
        return f"${{{source}}}" if found[3] is None else f"${{{source}:-{found[3]}}}"
    return str(text).lower() if isinstance(text, bool) else _interpolated(text)


def _words(value: object) -> object:
    if isinstance(value, list):
        return [_interpolated(word) for word in value]
    return shlex.split(str(_interpolated(value))) if isinstance(value, str) else value


def _seconds(value: object) -> float:
    milliseconds = re.fullmatch(r"(\d+)ms", str(value))
    return int(milliseconds[1]) / 1000 if milliseconds else parse_duration(value)


def _build(value: object) -> object:
    return {"context": value} if isinstance(value, str) else value


def _volume(value: object) -> object:
    if not isinstance(value, str):
        return value
    source, target, mode, *_ = *str(_interpolated(value)).split(":"), "", ""
    is_read_only = "ro" in mode.split(",")
    return {"source": source if target else "", "target": target, "read_only": is_read_only}


_Text = Annotated[str, BeforeValidator(_interpolated)]
_Words = Annotated[list[str], BeforeValidator(_words)]
_Seconds = Annotated[float, BeforeValidator(_seconds)]


class _Table(HarborTable):
    model_config = ConfigDict(extra="allow")


class _Build(_Table):
    context: _Text = "."
    dockerfile: _Text = "Dockerfile"


class _Volume(HarborTable):
    source: _Text = ""
    target: _Text
    read_only: bool = False


class _Limits(HarborTable):
    cpus: _Text = ""
    memory: _Text = ""


class _Device(HarborTable):
    count: _Text = "all"


class _Reservations(HarborTable):
    devices: list[_Device] = []


class _Resources(HarborTable):
    limits: _Limits = Field(default_factory=_Limits)
    reservations: _Reservations = Field(default_factory=_Reservations)


class _Deploy(HarborTable):
    resources: _Resources = Field(default_factory=_Resources)


class _Health(HarborTable):
    test: _Text | list[_Text] = ""
    disable: bool = False
    interval: _Seconds = 30
    timeout: _Seconds = 30
    start_period: _Seconds = 0
    retries: int = 3


class _Service(_Table):
    image: _Text = ""
    build: Annotated[_Build, BeforeValidator(_build)] | None = None
    entrypoint: _Words | None = None
    command: _Words | None = None
    environment: Annotated[dict[str, str], BeforeValidator(_variables)] | None = None
    working_dir: _Text = ""
    user: _Text = ""
    network_mode: _Text = ""
    volumes: list[Annotated[_Volume, BeforeValidator(_volume)]] | None = None
    cpus: _Text = ""
    mem_limit: _Text = ""
    deploy: _Deploy = Field(default_factory=_Deploy)
    healthcheck: _Health = Field(default_factory=_Health)


class _Compose(HarborTable):
    services: dict[str, object] = {}
    include: object = None


def read_main(folder: Path) -> dict[str, Any]:
    """The keys that the Compose file in `folder` sets, if there is one. Raises InputError."""
    file = folder / FILE
    if not file.exists():
        return {}
    compose = read_table(_Compose, read_yaml(file) or {}, file)
    sidecars = [("services", name) for name in compose.services if name != "main"]
    refuse_features(file, [(key, "sidecars") for key in sidecars])
    refuse_features(file, [(("include",), "further Compose files")] if compose.include else [])
    path = ("services", "main")
    main = read_table(_Service, compose.services.get("main") or {}, file, path)
    refuse_features(file, [((*path, *key), what) for key, what in _unsupported(main, folder)])
    resources = main.deploy.resources
    keys = {
        "image": main.image,
        "build": main.build and folder / main.build.context / main.build.dockerfile,
        "entrypoint": _entrypoint(main),
        "env": main.environment,
        "workdir": main.working_dir.rstrip("/"),
        "user": main.user,
        "mounts": [f"{folder / each.source}:{each.target}:ro" for each in _binds(main)],
        "cpus": resources.limits.cpus or main.cpus,
        "memory": resources.limits.memory or main.mem_limit,
        "gpus": next((device.count for device in resources.reservations.devices), None),
        "healthcheck": _healthcheck(main.healthcheck),
    }
    offline = {"network": False} if main.network_mode == "none" else {}
    return {key: value for key, value in keys.items() if value} | offline


def _unsupported(main: _Service, folder: Path) -> Iterator[tuple[KeyPath, str]]:
    def is_inside(path: str) -> bool:
        return not path.startswith("~") and (folder / path).resolve().is_relative_to(root)

    root = folder.resolve()
    for key, value in (main.model_extra or {}).items():
        if value and key not in _IGNORED and not key.startswith("x-"):
            yield (key,), "such Compose settings"
    if main.network_mode not in ("", "none", "bridge", "default"):
        yield ("network_mode",), "networks other than bridge and none"
    if build := main.build:
        for key in (key for key, value in (build.model_extra or {}).items() if value):
            yield ("build", key), "such build settings"
        if not is_inside(build.context) or Path(build.dockerfile).parent != Path():
            yield ("build",), f"contexts outside {folder.name}/, or apart from their Dockerfile,"
    for volume in _binds(main):
        if not is_inside(volume.source):
            yield ("volumes",), f"mounts from outside {folder.name}/, such as {volume.source},"
        elif not volume.read_only:
            yield ("volumes",), f"mounts that can write to your files, such as {volume.source},"
    if folder.name == "tests" and _binds(main):
        yield ("volumes",), "mounts for a verifier"


def _binds(main: _Service) -> list[_Volume]:
    """With no other container to share it, a named volume is a folder like any other."""
    return [
        volume
        for volume in main.volumes or ()
        if volume.source.startswith((".", "/", "~")) and not volume.target.startswith("/logs/")
    ]


def _entrypoint(main: _Service) -> list[str] | None:
    if main.entrypoint is None and main.command is None:
        return None
    program = [AS_IN_IMAGE] if main.entrypoint is None else main.entrypoint
    return [*program, *(KEEP_ALIVE if main.command is None else main.command)]


def _healthcheck(health: _Health) -> dict[str, object] | None:
    form, *words = (
        ["CMD-SHELL", health.test] if isinstance(health.test, str) else health.test or [""]
    )
    command = {"CMD": shlex.join(words), "CMD-SHELL": " ".join(words)}.get(form)
    if health.disable or not command:
        return None
    return HarborHealthcheck(
        command=command,
        interval_sec=health.interval,
        timeout_sec=health.timeout,
        start_period_sec=health.start_period,
        retries=health.retries,
    ).as_keys()
