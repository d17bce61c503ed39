"""Creates a container on any engine, and makes sure that the engine took its limits."""

from collections.abc import Mapping
from typing import Any

from docker.errors import APIError
from docker.models.containers import RUN_HOST_CONFIG_KWARGS

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.docker import podman
from orchestrator.sandbox.docker.client import Engine, explain
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from orchestrator.task.sections.types import split_mount

CONFINED: dict[str, Any] = {
    "cap_drop": ["ALL"],
    # The fewest with which a package manager works, and root can end other users' processes.
    "cap_add": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "KILL"],
    "security_opt": ["no-new-privileges"],
    "use_config_proxy": False,  # proxy addresses can hold passwords
}
_LIMITS = {"cpus": "NanoCpus", "memory": "Memory", "pids": "PidsLimit"}


def create_container(
    engine: Engine, image: str, options: Mapping[str, Any], spec: SandboxSpec | None = None
) -> None:
    """`options` are those of the Docker SDK, and `spec` says which of them the user asked for."""
    spec = spec or SandboxSpec()
    users = {split_mount(mount)[0] for mount in spec.mounts}
    own = [x for x in options["mounts"] if x["Type"] == "bind" and x["Source"] not in users]
    # A new label can lock other programs out of a folder, so the user's own keep theirs.
    to_relabel = own if own and engine.facts.has_selinux else []
    try:
        if engine.is_podman:
            podman.create_container(engine.api, image, options, [x["Source"] for x in to_relabel])
        else:
            _create_in_docker(engine.api, image, options, to_relabel)
    except APIError as error:
        if missing := next((x for x in users if explain(error).endswith(f"exist: {x}")), None):
            raise SandboxDown(
                f"The engine at {engine.host.url} finds no {missing} on its machine, which is "
                "where the paths of sandbox.mounts must be. Copy it there, or mend the path."
            ) from None
        raise
    _check_limits(engine, options["name"], spec)


def _create_in_docker(
    api: Any, image: str, options: Mapping[str, Any], to_relabel: list[Any]
) -> None:
    """Not `containers.create`, which would make each labelled mount a volume of a saved image."""
    host = {key: value for key, value in options.items() if key in RUN_HOST_CONFIG_KWARGS}
    rest = {key: value for key, value in options.items() if key not in host}
    host["mounts"] = [mount for mount in host["mounts"] if mount not in to_relabel]
    binds = [_labelled(mount) for mount in to_relabel]
    api.create_container(image, host_config=api.create_host_config(binds=binds, **host), **rest)


def _labelled(mount: Any) -> str:
    """Docker takes an SELinux label only in this older notation."""
    words = [mount["Source"], mount["Target"], "ro,z" if mount["ReadOnly"] else "rw,z"]
    if odd := next((path for path in words if ":" in path), None):
        raise SandboxDown(
            f"Docker cannot label {odd} for SELinux, because it has a colon. Rename the folder, "
            "or add --set sandbox.transport=stream."
        )
    return ":".join(words)


def _check_limits(engine: Engine, container: str, spec: SandboxSpec) -> None:
    """An engine drops a limit that it cannot apply, and still creates the container."""
    asked = [key for key in _LIMITS if getattr(spec, key)]
    if not asked:
        return
    applied = engine.api.inspect_container(container)["HostConfig"]
    ignored = [x for x in asked if not (engine.facts.has_cgroups and applied.get(_LIMITS[x]))]
    if ignored:
        engine.api.remove_container(container, v=True, force=True)
        remedy = (
            "A rootless engine needs cgroup v2, with those controllers delegated to your user"
            if engine.facts.is_rootless
            else "Its kernel needs those cgroup controllers"
        )
        raise SandboxDown(
            f"The engine ({engine.description}) would ignore the limit on {' and '.join(ignored)}. "
            f"{remedy}. To run without, add --set sandbox.{ignored[0]}=null, or "
            f"score.sandbox.{ignored[0]}=null if the scorer has its own."
        )
