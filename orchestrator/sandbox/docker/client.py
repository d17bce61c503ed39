"""Reaches the Docker engine, and explains why when it cannot."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.context import ContextAPI
from docker.errors import DockerException

from orchestrator.errors import InputError
from orchestrator.sandbox.base import SandboxDiskFull, SandboxDown

KEY_LABEL = "orchestrate.key"
FOLDER_LABEL = "orchestrate.folder"
# A saved image has our user and workdir, so these keep the first image's.
USER_LABEL = "orchestrate.image-user"
WORKDIR_LABEL = "orchestrate.image-workdir"

_SLOWEST_CALL = 3600  # committing a large container is one silent call
_OTHER_SOCKETS = (
    "$XDG_RUNTIME_DIR/docker.sock",
    "$HOME/.docker/run/docker.sock",
    "$HOME/.docker/desktop/docker.sock",
    "$XDG_RUNTIME_DIR/podman/podman.sock",
)
_WITHOUT_DOCKER = "To go without Docker, add --set sandbox.kind=bubblewrap (or host: no isolation)."


def connect() -> docker.DockerClient:
    """Raises InputError unless there is an engine that can see this machine's files."""
    try:
        _refuse_remote(os.environ.get("DOCKER_HOST") or _context_host())
        client = docker.from_env(timeout=20)
    except (DockerException, OSError) as error:
        raise InputError(f"{_advice(error)} {_WITHOUT_DOCKER}") from None
    client.api.timeout = _SLOWEST_CALL
    return client


def _context_host() -> str:
    context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
    return str(context.Host or "") if context else ""


def _refuse_remote(address: str) -> None:
    url = urlsplit(address if "://" in address else f"tcp://{address}")
    local = url.scheme != "ssh" and url.hostname in (None, "localhost", "127.0.0.1", "::1")
    if "unix" not in url.scheme and (not local or os.environ.get("DOCKER_TLS_VERIFY")):
        raise InputError(
            f"The Docker engine at {address} is remote, so it cannot mount the run's workspace. "
            "Run orchestrate on that machine, or unset DOCKER_HOST to use a local engine."
        )


def _is_denied(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, PermissionError) or _is_denied(error.__context__)
    )


def _advice(error: Exception) -> str:
    if _is_denied(error):
        return (
            "This user may not use the Docker engine. "
            "Join the docker group and log in again, or use rootless Docker."
        )
    sockets = [path for path in map(os.path.expandvars, _OTHER_SOCKETS) if Path(path).is_socket()]
    if address := os.environ.get("DOCKER_HOST"):
        return f"No Docker engine answers at DOCKER_HOST={address}. Start it, or unset that."
    if sockets:
        return f"No Docker engine answers at the usual place. Try DOCKER_HOST=unix://{sockets[0]}."
    return "No Docker engine answers. Install Docker and start it."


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
            f"Docker says: {explain(error)}"
        ) from None
    except OSError as error:  # requests' errors are among these
        if error.errno:
            raise
        raise SandboxDown("The Docker engine does not answer.") from None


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
