"""Says which container engine the user has chosen, without contacting it."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from orchestrator.errors import InputError

if TYPE_CHECKING:
    from docker.tls import TLSConfig

_LOOPBACK = (None, "localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class DockerHost:
    """The address of an engine."""

    url: str  # unix://, ssh:// or tcp://
    chosen_by: str | None = None  # in words; None if we found the engine ourselves
    tls: "TLSConfig | None" = None

    @property
    def socket_path(self) -> str | None:
        return self.url.removeprefix("unix://") if self.url.startswith("unix://") else None

    @property
    def is_remote(self) -> bool:
        """Whether its address says so. An engine behind a local port may be elsewhere too."""
        if self.url.startswith("tcp://"):
            return urlsplit(self.url).hostname not in _LOOPBACK
        return self.url.startswith("ssh://")


def chosen_docker_host() -> DockerHost | None:
    """That of DOCKER_HOST, or else of the Docker context. Raises InputError."""
    from docker.context import ContextAPI
    from docker.context.config import get_current_context_name
    from docker.utils import kwargs_from_env

    url = os.environ.get("DOCKER_HOST")
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if not url and name == "default":
        return None
    chosen_by = f"DOCKER_HOST={url}" if url else f"the Docker context {name}"
    try:
        if url:
            return DockerHost(_in_full(url), chosen_by, kwargs_from_env().get("tls"))
        if context := ContextAPI.get_context(name):
            return DockerHost(_in_full(context.Host or ""), chosen_by, context.TLSConfig)
    except Exception as error:  # the SDK raises a bare one for a damaged context
        raise InputError(f"Cannot use {chosen_by}. {str(error).rstrip('.')}.") from None
    raise InputError(f"There is no Docker context {name}. `docker context ls` lists them.")


def _in_full(url: str) -> str:
    scheme, _, rest = (url if "://" in url else f"tcp://{url}").strip().partition("://")
    if scheme in ("unix", "http+unix"):
        return f"unix:///{rest.lstrip('/') or 'var/run/docker.sock'}"
    parts = urlsplit(f"//{rest}")
    if parts.port != 0 and not parts.password:
        if scheme in ("tcp", "http", "https"):
            return f"tcp://{rest}"
        if scheme == "ssh" and parts.hostname and not rest.startswith("-"):
            return f"ssh://{rest}"
    raise ValueError("Write ssh://USER@HOST, tcp://HOST:PORT or unix:///PATH")
