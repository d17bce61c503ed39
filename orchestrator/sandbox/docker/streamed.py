"""A streamed sandbox on a Docker engine: two containers, and the volumes that they share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from docker.types import Mount

from orchestrator.sandbox.base import InteractiveProcess, SandboxConfig, StartResult
from orchestrator.sandbox.common.runtime import Pipes
from orchestrator.sandbox.docker import images
from orchestrator.sandbox.docker.client import reaching_engine
from orchestrator.sandbox.docker.container import Container, DockerBackend
from orchestrator.sandbox.docker.volumes import (
    FIRST_IMAGE_LABEL,
    PLACE_LABEL,
    exec_with_pipes,
    provide_volume,
    remove_volume,
)
from orchestrator.sandbox.streamed import containers
from orchestrator.sandbox.streamed.containers import Containers, Volume
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from orchestrator.task.sections.types import split_mount

SIDECAR = "-sidecar"  # ends the name of its container


class _VolumeContainer(Container):
    """A container that mounts nothing of this machine's."""

    def __init__(
        self,
        backend: DockerBackend,
        config: SandboxConfig,
        command: Sequence[str],
        mounts: list[Mount],
        labels: Mapping[str, str],
    ) -> None:
        super().__init__(backend, config)
        self._command = list(command)
        self._volumes = mounts
        self._labels = labels

    def _prepare_folders(self) -> None:
        """The sidecar does that."""

    def options(self) -> dict[str, Any]:
        options = super().options()
        return options | {"entrypoint": self._command, "labels": options["labels"] | self._labels}

    def _mounts(self) -> list[Mount]:
        binds = map(split_mount, self._spec.mounts)
        return [*self._volumes, *(Mount(to, x, "bind", read_only=not rw) for x, to, rw in binds)]


class DockerContainers:
    """Implements `Containers`."""

    def __init__(self, backend: DockerBackend, config: SandboxConfig) -> None:
        self._backend = backend
        self._config = config
        self._api = backend.client.api
        self._plain = Container(backend, config)  # for all that does not create it
        self._workspace = backend.owner.marker(containers.workspace_name(config, backend.owner))
        # No limit of the task's applies to the sidecar, and it has no network.
        name = config.name + SIDECAR
        self._sidecar = replace(config, name=name, network=False, spec=SandboxSpec(), bare=False)

    @property
    def workdir(self) -> str:
        return self._plain.workdir

    @property
    def user(self) -> str | None:
        return self._plain.user

    @cached_property
    def _first_image(self) -> str:
        image = self._backend.client.images.get(self._config.image)
        first = image.labels.get(FIRST_IMAGE_LABEL)
        return str((first and images.find(self._backend.client, first)) or image.id)

    def _name(self, volume: Volume) -> str:
        is_workspace = volume.name == "workspace"
        return self._workspace if is_workspace else f"{self._plain.name}-{volume.name}"

    def start_sidecar(self) -> str:
        volumes = containers.volumes(self._config, self.workdir)
        with reaching_engine():
            ids = {volume.name: self._provide(volume) for volume in volumes}
            config = replace(self._sidecar, image=self._first_image)
        mounts = [Mount(x.in_sidecar, self._name(x), no_copy=True) for x in volumes]
        _VolumeContainer(self._backend, config, containers.SIDECAR_COMMAND, mounts, {}).start()
        return ids.get("workspace", "")

    def _provide(self, volume: Volume) -> str:
        owner = self._backend.owner
        labels = images.owner_labels(owner) | {FIRST_IMAGE_LABEL: self._first_image}
        if volume.name == "workspace" and self._config.workspace:
            labels[PLACE_LABEL] = str(self._config.workspace.relative_to(owner.folder))
        return provide_volume(self._api, self._name(volume), labels)

    def exec_in_sidecar(self, command: Sequence[str]) -> Pipes:
        with reaching_engine():
            return exec_with_pipes(self._api, self._plain.name + SIDECAR, tuple(command))

    def start(self) -> StartResult:
        mounts = [
            Mount(x.in_sandbox, self._name(x), read_only=not x.is_writable, no_copy=True)
            for x in containers.volumes(self._config, self.workdir)
        ]
        with reaching_engine():
            labels = {FIRST_IMAGE_LABEL: self._first_image}
        command = containers.SANDBOX_COMMAND
        return _VolumeContainer(self._backend, self._config, command, mounts, labels).start()

    def attach(
        self, variables: Mapping[str, str], size: os.terminal_size | None
    ) -> InteractiveProcess:
        return self._plain.attach(variables, size)

    def receive(self, source: Containers, paths: Sequence[str]) -> None:
        assert isinstance(source, DockerContainers)
        self._plain.receive(source._plain, paths)

    def save(self) -> str:
        return self._plain.save()

    def freeze(self) -> None:
        self._plain.freeze()

    def kill(self) -> None:
        self._plain.kill()

    def stop(self) -> None:
        self._plain.stop()
        Container(self._backend, self._sidecar).stop()

    def remove(self) -> None:
        self.stop()
        for name in containers.PRIVATE_VOLUMES:
            remove_volume(self._api, f"{self._plain.name}-{name}")

    def delete_workspace(self) -> None:
        remove_volume(self._api, self._workspace)
