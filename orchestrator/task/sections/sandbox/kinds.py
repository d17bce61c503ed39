"""The kinds of sandbox, and what each can do. Other code asks for a capability, never a kind."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from orchestrator.errors import InputError
from orchestrator.support.docker_host import chosen_docker_host

SandboxKind = Literal["docker", "bubblewrap", "host"]


@dataclass(frozen=True)
class Capabilities:
    """What a kind of sandbox can do. A task that asks for more is refused."""

    backend: str  # the class that makes such sandboxes, imported when a run needs it
    isolated: bool = False  # it sees only its own files and its mounts
    images: bool = False  # it starts from the task's image, with any workdir and user
    limits: bool = False  # on cores, memory and processes
    gpus: bool = False

    @property
    def unsupported_keys(self) -> list[str]:
        keys = {
            "cpus": self.limits,
            "memory": self.limits,
            "pids": self.limits,
            "gpus": self.gpus,
            "workdir": self.images,
            "user": self.images,
            "entrypoint": self.images,
            "healthcheck": self.images,
            "skills_dir": self.images,
            "mounts": self.isolated,
            "rehearsal_mounts": self.isolated,
        }
        return [key for key, is_supported in keys.items() if not is_supported]


KINDS: dict[SandboxKind, Capabilities] = {
    "docker": Capabilities(
        "orchestrator.sandbox.docker.container:DockerBackend",
        isolated=True,
        images=True,
        limits=True,
        gpus=True,
    ),
    "bubblewrap": Capabilities(
        "orchestrator.sandbox.local.bubblewrap:BubblewrapBackend", isolated=True, gpus=True
    ),
    "host": Capabilities("orchestrator.sandbox.local.host:HostBackend"),
}


def remote_engine(kind: str) -> str | None:
    """Its address, if sandboxes of this kind run on another machine and mount that one's files."""
    with suppress(InputError):  # connecting says what is wrong with the address
        if kind.strip().lower() == "docker" and (host := chosen_docker_host()) and host.is_remote:
            return host.url
    return None
