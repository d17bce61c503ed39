"""The volumes of streamed sandboxes, and how to remove one without losing a run's files."""

import uuid
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import Mount

from orchestrator.journal.folder import RunFolder
from orchestrator.sandbox.common.runtime import Pipes
from orchestrator.sandbox.docker.client import KEY_LABEL, FrameDecoder, reaching_engine, start_exec
from orchestrator.sandbox.docker.create import CONFINED
from orchestrator.sandbox.streamed.connection import SERVER_COMMAND, Connection
from orchestrator.sandbox.streamed.containers import SIDECAR_COMMAND, SIDECAR_WORKSPACE
from orchestrator.sandbox.streamed.workspace import WorkspaceCopy

# Of a saved image or a volume: the image in which no agent has worked.
FIRST_IMAGE_LABEL = "orchestrate.first-image"
PLACE_LABEL = "orchestrate.workspace"  # where in the run's folder the volume has its copy
_ID_LABEL = "orchestrate.volume-id"
_IN_USE = 409


def provide_volume(api: Any, name: str, labels: Mapping[str, str]) -> str:
    """Returns an id, which a later volume of the same name does not have."""
    try:
        volume = api.inspect_volume(name)
    except NotFound:
        volume = api.create_volume(name, labels={**labels, _ID_LABEL: uuid.uuid4().hex})
    return str(volume["Labels"][_ID_LABEL])


def remove_volume(api: Any, name: str) -> None:
    """Unless it is missing, or a container has it."""
    with reaching_engine(), suppress(NotFound):
        try:
            api.remove_volume(name)
        except APIError as error:
            if error.status_code != _IN_USE:
                raise


def fetch_and_remove(client: Any, volume: Mapping[str, Any], run: Path) -> None:
    """What a lane's volume has that is newer first goes to `run`, its run's present folder."""
    labels = volume["Labels"]
    if place := labels.get(PLACE_LABEL):
        name = volume["Name"].removeprefix(f"orchestrate-{labels[KEY_LABEL]}-")
        copy = WorkspaceCopy(run / place, RunFolder(run).sandboxes, name)
        if copy.is_older_than(labels[_ID_LABEL]):
            with reaching_engine():
                _fetch(client, volume, copy)
            copy.forget()
    remove_volume(client.api, volume["Name"])


def _fetch(client: Any, volume: Mapping[str, Any], copy: WorkspaceCopy) -> None:
    labels = volume["Labels"]
    reader = client.containers.create(
        labels[FIRST_IMAGE_LABEL],
        name=f"{volume['Name']}-{uuid.uuid4().hex[:8]}",
        labels=labels,
        entrypoint=list(SIDECAR_COMMAND),
        command=[],
        user="0:0",
        mounts=[Mount(SIDECAR_WORKSPACE, volume["Name"], no_copy=True)],
        network_mode="none",
        **CONFINED,
    )
    try:
        reader.start()
        pipes = exec_with_pipes(client.api, reader.id, SERVER_COMMAND)
        with closing(Connection(pipes)) as connection:
            copy.pull(connection, labels[_ID_LABEL])
    finally:
        reader.remove(v=True, force=True)


def exec_with_pipes(api: Any, container: str, command: tuple[str, ...]) -> Pipes:
    socket = start_exec(api, api.exec_create(container, list(command), stdin=True)["Id"])
    return Pipes(socket, socket, FrameDecoder())
