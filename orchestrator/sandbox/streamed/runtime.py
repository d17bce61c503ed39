"""Starts a streamed sandbox, and connects to it through its sidecar."""

import os
import shlex
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from orchestrator.sandbox.base import (
    InteractiveProcess,
    RunIdentity,
    SandboxConfig,
    SandboxDown,
    StartResult,
)
from orchestrator.sandbox.common import runtime
from orchestrator.sandbox.common.control_folder import ControlFolder
from orchestrator.sandbox.common.runtime import CONTROL, SCRIPTS, Pipes, Runtime
from orchestrator.sandbox.common.sandbox import LENT
from orchestrator.sandbox.common.shell import first_line
from orchestrator.sandbox.streamed import tree
from orchestrator.sandbox.streamed.connection import SERVER_COMMAND, Connection
from orchestrator.sandbox.streamed.containers import Containers
from orchestrator.sandbox.streamed.server import Sidecar
from orchestrator.sandbox.streamed.workspace import WorkspaceCopy, copy_to
from orchestrator.support.files import remove
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from orchestrator.task.sections.types import split_mount

# A login shell drops what was added to PATH. A program of the image's own is left alone.
_LINK_COMMAND = (
    "[ -s /usr/local/bin/{0} ] || "
    "{{ mkdir -p /usr/local/bin; ln -sf $ORCHESTRATE_DIR/bin/{0} /usr/local/bin; }}; "
)
# Root must not run a python3 from a folder of the user's, such as a virtualenv in the workspace.
_RUN_AS = (
    '"$(PATH=/usr/local/bin:/usr/bin:$PATH; command -v python3)" -IS {control}/bin/run-as {0} '
)


def as_user(user: str | None) -> str:
    """The start of a command line, after which root runs the rest as that user."""
    return _RUN_AS.format(shlex.quote(user), control=CONTROL) if user else ""


class SidecarLink:
    """The one connection that all views of a sandbox share."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.connection: Connection | None = None
        self.volume = ""  # the id of the workspace's
        self.is_lending = False  # a check is using the grader in bin/

    def current(self) -> Connection:
        if not ((connection := self.connection) and connection.is_open):
            raise SandboxDown("There is no connection to the sandbox.")
        return connection

    def close(self) -> None:
        if self.connection:
            self.connection.close()


class StreamedRuntime:
    """Implements `Runtime`. On this machine, `workspace` is a copy and `folder` stays empty."""

    control = CONTROL
    foreign_owner = False

    def __init__(
        self,
        config: SandboxConfig,
        spec: SandboxSpec,
        owner: RunIdentity,
        containers: Containers,
        link: SidecarLink,
        copy: WorkspaceCopy,
    ) -> None:
        self.config = config
        self.folder = owner.store / config.name
        self.workspace = runtime.workspace_on_host(config, owner)
        self.containers = containers
        self.link = link
        self.copy = copy
        self._spec = spec
        self._marker = owner.marker(config.name)

    @property
    def workdir(self) -> str:
        return self.containers.workdir

    @property
    def user(self) -> str | None:
        return self.containers.user

    @property
    def can_start_early(self) -> bool:
        # A mount point in the workspace would be deleted when the files arrive.
        return not any(split_mount(x)[1].startswith(self.workdir) for x in self._spec.mounts)

    def reach_sidecar(self) -> Connection:
        """Connect, unless that is done. A paused sandbox stays paused."""
        link = self.link
        with link.lock:
            if link.connection and link.connection.is_open:
                return link.connection
            self.folder.mkdir(parents=True, exist_ok=True)
            link.volume = self.containers.start_sidecar()
            connection = Connection(self.containers.exec_in_sidecar(SERVER_COMMAND))
            try:
                # The last script is the one that the sandbox waits for.
                names = (*runtime.scripts_of(self.config), "run-as", "start-channels")
                scripts = {name: (SCRIPTS / name).read_bytes() for name in names}
                connection.call(Sidecar.prepare, scripts)
                if grader := self.config.grader:
                    copy_to(connection, grader, "grader", tree.scan(grader), [])
                link.connection = connection
                if not link.is_lending:  # a crash or a lost link may have left it
                    connection.call(ControlFolder.delete, f"bin/{LENT}")
            except BaseException:
                connection.close()
                raise
            return connection

    def start(self) -> StartResult:
        with self.link.lock:
            connection = self.reach_sidecar()
            self.workspace.mkdir(parents=True, exist_ok=True)
            modes = dict.fromkeys(("io", "mail"), 0o777) if self.user else {}
            if not self.config.bare:
                self.copy.push_if_due(connection, self.link.volume, keeps_owner=bool(self.user))
                if self.workdir in runtime.OPEN_TO_ALL:
                    modes["workspace"] = 0o1777
            if modes:
                connection.call(Sidecar.set_modes, modes)
            return self.containers.start()

    def start_without_files(self) -> None:
        """Do all of `start` that neither reads nor changes the workspace."""
        with self.link.lock:
            connection = self.reach_sidecar()
            self.containers.start()
            if not self.config.bare:  # the sidecar remembers the answer, which takes a moment
                connection.call(Sidecar.has_reliable_stamps, "workspace")

    def pull(self, exclude: Sequence[str] = ()) -> list[str]:
        """Bring the copy of the workspace up to date. Returns what could not be copied."""
        if self.config.bare or not self.copy.was_pushed:
            return []
        connection = self.reach_sidecar()
        return self.copy.pull(connection, self.link.volume, exclude)

    def put_folder(self, path: str, folder: Path) -> None:
        connection = self.reach_sidecar()
        connection.call(ControlFolder.delete, path)
        copy_to(connection, folder.resolve(), path, tree.scan(folder.resolve()), [])

    def _variables(self) -> dict[str, str]:
        return runtime.container_variables(self, self._marker, self._spec.env)

    def connect(self) -> Pipes:
        script = ""
        if self.config.resident:
            script += "".join(map(_LINK_COMMAND.format, runtime.AGENT_COMMANDS))
        if self.user and not self.config.bare:
            script += f"{shlex.join(['sh', '-c', runtime.CHOWN_TO_USER, self.user])}; "
        script += f"exec {as_user(self.user)}/bin/sh {CONTROL}/bin/channel"
        _, stream = self.link.current().open_stream(Sidecar.connect)
        with stream:
            try:
                stream.sendall(first_line(self._variables(), script))
            except OSError:
                raise SandboxDown("The connection to the sandbox was lost.") from None
            descriptor = stream.detach()
        return Pipes(descriptor, descriptor)

    def attach(self, own: Mapping[str, str], size: os.terminal_size | None) -> InteractiveProcess:
        return self.containers.attach({**self._variables(), **own}, size)

    def chown(self, to: Literal["host", "user"]) -> None:
        """The copy is ours from the start, and each new channel gives the volume to the user."""

    def receive(self, source: Runtime, paths: Sequence[str]) -> None:
        assert isinstance(source, StreamedRuntime)
        self.containers.receive(source.containers, paths)

    def save(self) -> str:
        return self.containers.save()

    def freeze(self) -> None:
        self.containers.freeze()

    def kill(self) -> None:
        self.containers.kill()

    def stop(self) -> None:
        self.link.close()
        self.containers.stop()

    def remove(self) -> None:
        self.link.close()
        self.containers.remove()
        remove(self.folder)
