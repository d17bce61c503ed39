"""Reaches a Docker or Podman engine, and explains why when it cannot."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
import urllib3
from docker.constants import DEFAULT_DOCKER_API_VERSION
from docker.errors import APIError, DockerException

from orchestrator.errors import InputError
from orchestrator.sandbox.base import SandboxDiskFull, SandboxDown
from orchestrator.sandbox.docker import podman
from orchestrator.sandbox.docker.connection.adapter import EngineAdapter
from orchestrator.support.docker_host import DockerHost, chosen_docker_host

KEY_LABEL = "orchestrate.key"
FOLDER_LABEL = "orchestrate.folder"
MACHINE_LABEL = "orchestrate.machine"  # the supervisor's, which need not be the engine's
# A saved image has our user and workdir, so these keep the first image's.
USER_LABEL = "orchestrate.image-user"
WORKDIR_LABEL = "orchestrate.image-workdir"

_SLOWEST_CALL = 3600  # committing a large container is one silent call
_FIRST_CALL = 45  # longer than ssh tries to connect, so that it can say what went wrong
# Where an engine is looked for, if the user has chosen none. Docker's come first.
USUAL_SOCKETS = (
    "/var/run/docker.sock",
    "$XDG_RUNTIME_DIR/docker.sock",
    "$HOME/.docker/run/docker.sock",
    "$HOME/.docker/desktop/docker.sock",
    "$XDG_RUNTIME_DIR/podman/podman.sock",
    "/run/user/{uid}/podman/podman.sock",  # cron sets no XDG_RUNTIME_DIR
    "/run/podman/podman.sock",
    "$TMPDIR/podman/podman-machine-default-api.sock",
)
_WITHOUT_DOCKER = "To go without Docker, add --set sandbox.kind=bubblewrap (or host: no isolation)."


@dataclass(frozen=True)
class EngineFacts:
    """How an engine is set up."""

    is_rootless: bool
    has_selinux: bool
    has_cgroups: bool  # without them it can neither limit a container nor pause one


class Engine(docker.DockerClient):
    """A client of one engine, which also knows what kind of engine that is."""

    def __init__(self, host: DockerHost) -> None:
        # With a version it makes no request yet, so nothing goes to this address.
        super().__init__("unix:///unused", version=DEFAULT_DOCKER_API_VERSION, timeout=_FIRST_CALL)
        api: Any = self.api
        api._custom_adapter = EngineAdapter(host)
        api.mount("http+docker://", api._custom_adapter)
        self.host = host
        self.about: dict[str, Any] = api.version(api_version=False)
        api._version = self.about["ApiVersion"]
        api.timeout = _SLOWEST_CALL

    @property
    def is_podman(self) -> bool:
        return any("Podman" in part["Name"] for part in self.about.get("Components") or ())

    @cached_property
    def facts(self) -> EngineFacts:
        """Asked for only when needed, since Podman takes a second to answer."""
        with reaching_engine():
            if self.is_podman:
                host = podman.info(self.api)
                is_rootless = host["security"]["rootless"]
                has_cgroups = host["cgroupVersion"] != "v1" or not is_rootless
                return EngineFacts(is_rootless, host["security"]["selinuxEnabled"], has_cgroups)
            info = self.api.info()
        names = [option.partition(",")[0] for option in info.get("SecurityOptions") or ()]
        has_cgroups = info.get("CgroupDriver") != "none"
        return EngineFacts("name=rootless" in names, "name=selinux" in names, has_cgroups)

    @property
    def description(self) -> str:
        """Such as "rootless Podman 5.2.1 at unix:///run/user/1000/podman/podman.sock"."""
        name = "rootless " * self.facts.is_rootless + ("Podman" if self.is_podman else "Docker")
        return f"{name} {self.about['Version']} at {self.host.url}"


def connect() -> Engine:
    """The engine that the user has chosen, or else the first that answers. Raises InputError."""
    chosen = chosen_docker_host()
    errors = []
    for host in [chosen] if chosen else _usual_hosts():
        try:
            return Engine(host)
        except SandboxDown as error:
            raise InputError(str(error)) from None
        except (DockerException, OSError, KeyError) as error:
            errors.append(error)
    raise InputError(f"{_advice(chosen, errors)} {_WITHOUT_DOCKER}")


def _usual_hosts() -> list[DockerHost]:
    paths = (os.path.expandvars(path.format(uid=os.getuid())) for path in USUAL_SOCKETS)
    return [DockerHost(f"unix://{Path(path)}") for path in paths if os.path.exists(path)]


def _is_denied(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, PermissionError) or _is_denied(error.__context__)
    )


def _advice(chosen: DockerHost | None, errors: list[Any]) -> str:
    if chosen and isinstance(errors[0], APIError):
        return f"The engine at {chosen.url} refuses us: {explain(errors[0]).rstrip('.')}."
    if not chosen and shutil.which("podman"):
        return f"No Docker engine answers, and Podman's service is not running. {_start_podman()}"
    if any(map(_is_denied, errors)):
        return (
            "This user may not use the Docker engine. "
            "Join the docker group and log in again, or use rootless Docker."
        )
    if chosen:
        return f"No Docker engine answers at {chosen.chosen_by}. Start it, or choose another."
    return "No Docker engine answers. Install Docker or Podman, and start it."


def _start_podman() -> str:
    if sys.platform == "darwin":
        return "Start it with `podman machine start`."
    user = " --user" if os.geteuid() else ""
    return (
        f"Start it with `systemctl{user} enable --now podman.socket` or, without systemd, "
        "`podman system service --time=0 &`."
    )


def explain(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error)


@contextmanager
def reaching_engine() -> Iterator[None]:
    try:
        yield
    except DockerException as error:
        # The engine has no status code for a full disk.
        is_full = "no space left" in explain(error).lower()
        raise (SandboxDiskFull if is_full else SandboxDown)(
            f"The engine says: {explain(error)}"
        ) from None
    except OSError as error:  # requests' errors have no errno, but a command's socket's do
        if error.errno and not isinstance(error, ConnectionError | TimeoutError):
            raise
        raise SandboxDown("The Docker engine does not answer.") from None
    except urllib3.exceptions.HTTPError:
        raise SandboxDown("The Docker engine broke off its answer.") from None


def start_exec(api: Any, exec_id: str, terminal: bool = False) -> int:
    """Start a command, and return the descriptor of the socket to it."""
    stream = api.exec_start(exec_id, tty=terminal, socket=True)
    socket = os.dup(stream.fileno())
    stream._response.close()  # or docker-py would hold the connection open
    return socket


class FrameDecoder:
    """Takes the pieces of a stream from the engine, and returns them without its frames."""

    _HEADER = 8

    def __init__(self) -> None:
        self._unread = b""

    def __call__(self, data: bytes) -> bytes:
        self._unread += data
        payload = b""
        while len(self._unread) >= (end := self._HEADER + int.from_bytes(self._unread[4:8])):
            payload += self._unread[self._HEADER : end]
            self._unread = self._unread[end:]
        return payload
