"""What an engine must provide for a streamed sandbox: two containers that share volumes.

Commands run in the first. The second is a sidecar, in which `server.py` reads and writes the
volumes for us. Nothing that runs in the first can end the sidecar or change its python3.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from orchestrator.sandbox.base import InteractiveProcess, RunIdentity, SandboxConfig, StartResult
from orchestrator.sandbox.common.runtime import CONTROL, GRADER, SHARED, Pipes, workspace_on_host

# Where the sidecar sees the volumes. It has bin, io and mail under CONTROL, as the sandbox does.
SIDECAR_WORKSPACE = f"{CONTROL}/workspace"
SIDECAR_GRADER = f"{CONTROL}/grader"
PRIVATE_VOLUMES = (*SHARED, "grader")  # all that go with their sandbox

# The first process of each container, as root. The sandbox's waits until we have written its
# script. Both reap orphans, and outlive `kill -9 -1`, SIGINT and a failed fork.
SANDBOX_COMMAND = (
    "/bin/sh",
    "-c",
    "trap : INT; trap exit TERM; while :; do "
    """command eval '/bin/sh "$0" || command -p sleep 0.05'; done 2>/dev/null""",
    f"{CONTROL}/bin/start-channels",
)
SIDECAR_COMMAND = ("/bin/sh", "-c", "trap exit TERM; while :; do sleep 99999 & wait; done")


@dataclass(frozen=True)
class Volume:
    """One folder that the two containers share. The sidecar can always write in it."""

    name: str  # workspace, bin, io, mail or grader
    in_sidecar: str
    in_sandbox: str
    is_writable: bool  # in the sandbox


def volumes(config: SandboxConfig, workdir: str) -> list[Volume]:
    """Each starts empty, whatever the image has at that path."""
    needed = [Volume(x, f"{CONTROL}/{x}", f"{CONTROL}/{x}", x != "bin") for x in SHARED]
    if not config.bare:
        needed.append(Volume("workspace", SIDECAR_WORKSPACE, workdir, True))
    if config.grader:
        needed.append(Volume("grader", SIDECAR_GRADER, GRADER, False))
    return needed


def workspace_name(config: SandboxConfig, owner: RunIdentity) -> str:
    """The same for all sandboxes that share a workspace, as a lane's and its setup's do."""
    if config.workspace is None:
        return workspace_on_host(config, owner).name
    place = config.workspace.relative_to(owner.folder)
    return f"workspace-{hashlib.sha256(os.fsencode(place)).hexdigest()[:6]}"


def volume_records(store: Path, workspace: str) -> Path:
    """The folder that says which volume has a workspace's newest files. Without it, none has."""
    return store / f"{workspace}.volume"


class Containers(Protocol):
    """The two containers of one sandbox. Its methods block, and any may raise SandboxDown."""

    @property
    def workdir(self) -> str:
        """The workspace, in the sandbox."""

    @property
    def user(self) -> str | None:
        """Who runs commands, as NAME or NAME:GROUP, unless that is root."""

    def start_sidecar(self) -> str:
        """Make sure that the volumes exist and the sidecar runs. The sandbox may start too.

        Returns an id of the workspace's volume, which differs once that has been made anew.
        """

    def exec_in_sidecar(self, command: Sequence[str]) -> Pipes:
        """Start a program as root. The pipes are its standard input and output."""

    def start(self) -> StartResult:
        """Make sure that the sandbox runs. The result counts a start by `start_sidecar` too."""

    def attach(
        self, variables: Mapping[str, str], size: os.terminal_size | None
    ) -> InteractiveProcess:
        """Start RUN_FOR_PERSON in the sandbox, as `user` and with these variables."""

    def receive(self, source: "Containers", paths: Sequence[str]) -> None:
        """Copy those of `paths` that exist from another running sandbox, to the same places."""

    def save(self) -> str:
        """An image with everything outside the volumes, as it is now."""

    def freeze(self) -> None:
        """Suspend the sandbox's processes until the next start. The sidecar goes on."""

    def kill(self) -> None:
        """End the sandbox's processes, and keep as many of its files as can be kept."""

    def stop(self) -> None:
        """Remove both containers, and keep the volumes."""

    def remove(self) -> None:
        """Remove both containers, and every volume but the workspace's."""

    def delete_workspace(self) -> None:
        """Delete the workspace's volume, unless it is missing or another sandbox has it."""
