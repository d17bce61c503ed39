"""A sandbox that is one Docker container."""

import os
import posixpath
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Literal

from docker.errors import APIError, NotFound
from docker.types import LogConfig, Mount

from orchestrator.sandbox.base import (
    WORKSPACE,
    ImageEntrypoint,
    MovedSandbox,
    RunIdentity,
    SandboxConfig,
    SandboxHooks,
    StartResult,
)
from orchestrator.sandbox.common import runtime
from orchestrator.sandbox.common.runtime import Pipes, Runtime, workspace_on_host
from orchestrator.sandbox.common.sandbox import RuntimeBackend, RuntimeSandbox
from orchestrator.sandbox.docker import artifacts, client, gpus, images, leftovers, pause
from orchestrator.sandbox.docker.client import reaching_engine
from orchestrator.sandbox.docker.create import CONFINED, create_container
from orchestrator.sandbox.docker.images import SAVED
from orchestrator.sandbox.docker.interactive import ContainerProcess
from orchestrator.sandbox.docker.transport import Transport, check_transport, choose_transport
from orchestrator.sandbox.streamed.containers import volume_records, workspace_name
from orchestrator.support.files import remove
from orchestrator.task.sections.sandbox.spec import AS_IN_IMAGE, SandboxSpec
from orchestrator.task.sections.types import split_mount

# As the first process this reaps orphans, and outlives `kill -9 -1`, SIGINT and a failed fork.
_INIT = "trap '' INT; while :; do command eval 'sleep 99999 & wait'; done 2>/dev/null"
_DEFAULT_PIDS = 8192
_SHARED_MEMORY = 8 << 30  # Docker's 64 MB breaks data loaders


class DockerBackend(RuntimeBackend):
    """Makes containers on a Docker engine."""

    def __init__(self, spec: SandboxSpec, owner: RunIdentity) -> None:
        super().__init__(spec, owner)
        self.client = client.connect()
        check_transport(self.client, spec)
        self._transport: Transport | None = None

    def image(self, tell: Callable[[str], None], spec: SandboxSpec | None = None) -> str:
        with reaching_engine():
            return images.provide(self.client, spec or self.spec, self.owner.secret_paths, tell)

    def describe(self) -> str:
        return self.client.description

    def has(self, image: str) -> bool:
        with reaching_engine():
            return images.find(self.client, image) is not None

    def entrypoint_of(self, image: str) -> ImageEntrypoint:
        with reaching_engine():
            found = self.client.images.get(image).attrs["Config"] or {}
        return ImageEntrypoint(tuple(found.get("Entrypoint") or ()), found.get("WorkingDir") or "/")

    def copy_image(self, image: str, source: RunIdentity) -> str:
        copy = f"{SAVED}:{images.new_saved_tag(self.owner)}"
        with reaching_engine():
            images.label_as_own(self.client, image, copy, self.owner)
        return copy

    def forget(self, image: str) -> None:
        # A copy of the run's folder names the original's images, which are not its to delete.
        if image.startswith(f"{SAVED}:"):
            with reaching_engine(), suppress(APIError):
                if self.client.images.get(image).labels.get(client.KEY_LABEL) == self.owner.key:
                    self.client.api.remove_image(image)

    def runtime(self, config: SandboxConfig) -> "Container":
        return Container(self, config)

    def sandbox(self, config: SandboxConfig, hooks: SandboxHooks | None = None) -> RuntimeSandbox:
        if self._transport is None:
            self._transport = choose_transport(self.client, self.spec, self.owner, config.image)
        if self._transport == "stream":
            return self._streamed.sandbox(config, hooks)
        return super().sandbox(config, hooks)

    @cached_property
    def _streamed(self) -> RuntimeBackend:
        from orchestrator.sandbox.docker.streamed import DockerContainers  # which imports this
        from orchestrator.sandbox.streamed.sandbox import StreamedBackend

        return StreamedBackend(self.spec, self.owner, partial(DockerContainers, self))

    def take_over(self) -> list[MovedSandbox]:
        with reaching_engine():
            return leftovers.take_over(self.client, self.owner)


class Container:
    """The `Runtime` that is one Docker container."""

    control = runtime.CONTROL

    def __init__(self, backend: DockerBackend, config: SandboxConfig) -> None:
        self.config = config
        self.folder = backend.owner.store / config.name
        self.workspace = workspace_on_host(config, backend.owner)
        self.foreign_owner = os.geteuid() != 0
        self.name = backend.owner.marker(config.name)
        self._spec = config.spec or backend.spec
        self._owner = backend.owner
        self._client = backend.client
        self._api = backend.client.api

    @cached_property
    def _first_image(self) -> dict[str, str]:
        with reaching_engine():
            found = self._client.images.get(self.config.image).attrs["Config"] or {}
        labels = found.get("Labels") or {}
        keys = {client.USER_LABEL: "User", client.WORKDIR_LABEL: "WorkingDir"}
        return {label: labels.get(label, found.get(key) or "") for label, key in keys.items()}

    @property
    def workdir(self) -> str:
        if self._spec.workdir != AS_IN_IMAGE:
            return self._spec.workdir or WORKSPACE
        found = self._first_image[client.WORKDIR_LABEL].rstrip("/")
        return found or ("/" if self.config.bare else WORKSPACE)  # nothing mounts at /

    @property
    def user(self) -> str | None:
        user = self._spec.user or ""
        if user == AS_IN_IMAGE:
            user = self._first_image[client.USER_LABEL]
        return None if user.partition(":")[0] in ("", "0", "root") else user

    @property
    def can_start_early(self) -> bool:
        # Docker makes a mount point as it starts, and the first process looks along PATH.
        with reaching_engine():
            found = self._client.images.get(self.config.image).attrs["Config"] or {}
        places = [*(found.get("Env") or ()), *(split_mount(x)[1] for x in self._spec.mounts)]
        return self.config.bare or not any(self.workdir in place for place in places)

    def _status(self) -> str | None:
        try:
            return str(self._api.inspect_container(self.name)["State"]["Status"])
        except NotFound:
            return None

    def _prepare_folders(self) -> None:
        runtime.install_scripts(self)
        # The run may have been streamed to another engine, whose volume is now out of date.
        remove(volume_records(self._owner.store, workspace_name(self.config, self._owner)))
        if self.user:  # open to that user inside, but to no other on the host
            self.folder.chmod(0o700)
            for name in ("io", "mail"):
                (self.folder / name).chmod(0o777)
        if self.workdir in runtime.OPEN_TO_ALL and not self.config.bare:
            self._open_workspace()

    def start(self) -> StartResult:
        self._prepare_folders()
        with reaching_engine():
            status = self._status()
            if status in ("running", "paused"):
                pause.unpause(self._client, self.name, status)
                return "running"
            if status == "dead":
                self._api.remove_container(self.name, v=True, force=True)
            if status in (None, "dead"):
                create_container(self._client, self.config.image, self.options(), self._spec)
            if self._spec.gpus:
                gpus.start_with_gpus(self._client, self.name)
            else:
                self._api.start(self.name)
            return "restarted" if status == "exited" else "created"

    def _open_workspace(self) -> None:
        """Programs that drop root, such as apt, need that. The host's other users are kept out."""
        self.workspace.parent.chmod(0o700)
        with suppress(PermissionError):  # the sandbox's user has it, so it was opened before
            self.workspace.chmod(0o1777)

    def options(self) -> dict[str, Any]:
        spec = self._spec
        return {
            "name": self.name,
            "hostname": "sandbox",
            "entrypoint": ["sh", "-c", _INIT, f"{self.control}/bin/init"],
            "command": [],
            "user": "0:0",
            "working_dir": self.workdir if self.config.bare else "/",  # which Docker then makes
            "init": False,
            "labels": images.owner_labels(self._owner) | self._first_image,
            "mounts": self._mounts(),
            "network_mode": "bridge" if self.config.network is True else "none",
            **CONFINED,
            "nano_cpus": round(spec.cpus * 1e9) if spec.cpus else None,
            "mem_limit": spec.memory,
            "memswap_limit": spec.memory,
            # Filling more shared memory than the limit allows would kill the whole container.
            "shm_size": spec.memory // 2 if spec.memory else _SHARED_MEMORY,
            "pids_limit": spec.pids or _DEFAULT_PIDS,
            "device_requests": gpus.device_requests(spec),
            "healthcheck": {"test": ["NONE"]},
            "log_config": LogConfig(type="none"),
        }

    def _mounts(self) -> list[Mount]:
        config = self.config
        binds = [
            *([] if config.bare else [(str(self.workspace), self.workdir, True)]),
            *((str(self.folder / n), f"{self.control}/{n}", n != "bin") for n in runtime.SHARED),
            *map(split_mount, self._spec.mounts),
        ]
        if config.resident:  # a login shell drops what was added to PATH
            for name in runtime.AGENT_COMMANDS:
                binds.append((str(self.folder / "bin" / name), f"/usr/local/bin/{name}", False))
        if config.grader:
            binds.append((str(config.grader), runtime.GRADER, False))
        return [Mount(to, source, type="bind", read_only=not rw) for source, to, rw in binds]

    @property
    def _variables(self) -> dict[str, str]:
        # Variables go to the channel, not the container, so that no saved image holds them.
        return runtime.container_variables(self, self.name, self._spec.env)

    def connect(self) -> Pipes:
        self.chown("user")
        with reaching_engine():
            made = self._api.exec_create(
                self.name,
                ["sh", f"{self.control}/bin/channel"],
                stdin=True,
                user=self.user or "",
                environment=self._variables,
            )
            socket = client.start_exec(self._api, made["Id"])
        return Pipes(socket, socket, client.FrameDecoder())

    def attach(self, own: Mapping[str, str], size: os.terminal_size | None) -> ContainerProcess:
        return ContainerProcess(self._api, self.name, self, {**self._variables, **own}, size)

    def chown(self, to: Literal["host", "user"]) -> None:
        if self.user is None or self.config.bare:
            return
        script = runtime.CHOWN_TO_HOST if to == "host" else runtime.CHOWN_TO_USER
        command = ["sh", "-c", script, self.user]
        places = {"WORKSPACE": self.workdir, "ORCHESTRATE_DIR": self.control}
        with reaching_engine():
            made = self._api.exec_create(self.name, command, environment=places)
            self._api.exec_start(made["Id"])

    def receive(self, source: Runtime, paths: Sequence[str]) -> None:
        assert isinstance(source, Container)
        with reaching_engine():
            for path in paths:
                whole = posixpath.normpath(posixpath.join(source.workdir, path))
                artifacts.copy(self._api, source.name, self.name, whole, self.folder)

    def save(self) -> str:
        tag = images.new_saved_tag(self._owner)
        with reaching_engine():
            self._api.commit(self.name, SAVED, tag, pause=self._client.facts.has_cgroups)
        return f"{SAVED}:{tag}"

    def freeze(self) -> None:
        with reaching_engine(), suppress(APIError):
            pause.pause(self._client, self.name)

    def kill(self) -> None:
        with reaching_engine(), suppress(APIError):
            self._api.kill(self.name)
            self._api.wait(self.name, timeout=60)

    def stop(self) -> None:
        with reaching_engine():
            for _ in range(100):
                try:
                    self._api.remove_container(self.name, v=True, force=True)
                except APIError as error:
                    if error.status_code == 409:  # a removal is already under way
                        time.sleep(0.1)
                        continue
                    if error.status_code != 404:
                        raise
                break

    def remove(self) -> None:
        self.stop()
        remove(self.folder)
