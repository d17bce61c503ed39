"""Decides whether a run's sandboxes share folders with this machine, or are streamed to."""

import os
import socket
import struct
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Literal

from docker.errors import APIError
from docker.types import Mount

from orchestrator.errors import InputError
from orchestrator.sandbox.base import RunIdentity
from orchestrator.sandbox.common.runtime import CONTROL
from orchestrator.sandbox.docker import images
from orchestrator.sandbox.docker.client import KEY_LABEL, Engine, reaching_engine
from orchestrator.sandbox.docker.create import CONFINED, create_container
from orchestrator.task.sections.sandbox.spec import SandboxSpec

Transport = Literal["mount", "stream"]

# What listens on the socket of an engine that is really here. Anything else may be a tunnel.
_LISTENERS = ("dockerd", "podman", "systemd")
# With <> the open does not wait for a reader, which a FIFO that did not cross would never get.
_PROBE = 'cd /probe && read -r word <file && : >written && [ -p fifo ] && echo "$word" 1<>fifo'
_LONGEST_PROBE = 120  # seconds


def check_transport(engine: Engine, spec: SandboxSpec) -> None:
    if spec.transport == "mount" and engine.host.is_remote:
        raise InputError(
            f"The engine at {engine.host.url} is remote, so it cannot mount the run's workspace. "
            "Remove sandbox.transport, or set it to stream."
        )


def choose_transport(
    engine: Engine, spec: SandboxSpec, owner: RunIdentity, image: str
) -> Transport:
    """For all of a run's sandboxes. Any of its images will do. Raises InputError, SandboxDown."""
    check_transport(engine, spec)
    if spec.transport != "auto":
        return spec.transport
    if engine.host.is_remote:
        return "stream"
    with reaching_engine():
        if in_use := _transport_in_use(engine, owner):
            return in_use
        return "mount" if _is_native(engine) or _shares_folders(engine, owner, image) else "stream"


def _transport_in_use(engine: Engine, owner: RunIdentity) -> Transport | None:
    for found in engine.api.containers(all=True, filters={"label": f"{KEY_LABEL}={owner.key}"}):
        for mount in found["Mounts"] or ():
            if mount["Destination"] == f"{CONTROL}/bin":
                return "mount" if mount["Type"] == "bind" else "stream"
    return None


def _is_native(engine: Engine) -> bool:
    """Whether it is plainly a process of this machine, with our kernel and our root folder."""
    path = engine.host.socket_path
    if not (sys.platform == "linux" and path):
        return False
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("iII", credentials)
        return (
            uid in (0, os.geteuid())
            and Path(f"/proc/{pid}/comm").read_text().strip() in _LISTENERS
            and _root_of(str(pid)) == _root_of("self")
            and engine.about.get("KernelVersion") == os.uname().release
        )
    return False


def _root_of(process: str) -> list[list[bytes]]:
    """The device and the folder that a process has as /."""
    rows = map(bytes.split, Path("/proc", process, "mountinfo").read_bytes().splitlines())
    return [row[2:4] for row in rows if row[4] == b"/"]


def _shares_folders(engine: Engine, owner: RunIdentity, image: str) -> bool:
    """Whether a container can read our file, write one, and answer through our FIFO."""
    owner.store.mkdir(parents=True, exist_ok=True)
    word = uuid.uuid4().hex[:8]
    name = owner.marker(f"probe-{word}")
    with tempfile.TemporaryDirectory(prefix=".probe-", dir=owner.store) as folder:
        Path(folder, "file").write_text(f"{word}\n")
        options = {
            "name": name,
            "entrypoint": ["sh", "-c", _PROBE],
            "command": [],
            "user": "0:0",
            "labels": images.owner_labels(owner),
            "mounts": [Mount("/probe", folder, type="bind")],
            "network_mode": "none",
            **CONFINED,
        }
        try:
            os.mkfifo(f"{folder}/fifo")
        except OSError:  # this file system has none
            return False
        with open(os.open(f"{folder}/fifo", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as fifo:
            try:
                create_container(engine, image, options)
                engine.api.start(name)
                engine.api.wait(name, timeout=_LONGEST_PROBE)
            except APIError:  # it has no such folder; any other fault shows again when streaming
                return False
            finally:
                with suppress(APIError):
                    engine.api.remove_container(name, v=True, force=True)
            return fifo.read(64) == f"{word}\n".encode()
