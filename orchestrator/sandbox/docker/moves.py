"""Finds the containers and images that a run made before its folder was moved."""

import uuid
from functools import partial
from typing import Any

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.sandbox import orphans
from orchestrator.sandbox.base import MovedSandbox, RunIdentity
from orchestrator.sandbox.docker import client as docker_client
from orchestrator.sandbox.docker.container import SAVED
from orchestrator.sandbox.docker.images import label_as_own, owner_labels
from orchestrator.sandbox.docker.volumes import fetch_and_remove
from orchestrator.sandbox.origins import find_folder


def take_over(client: Any, owner: RunIdentity) -> list[MovedSandbox]:
    """Label the saved images with the run's present folder, and return what else it left."""
    nearby = all_runs(RunFolder(owner.folder).runs_dir)
    containers, images = orphans.list_docker(client, owner.id)
    for _, origin in containers:
        folder = find_folder(origin, nearby)
        if origin.key == owner.key and folder not in (None, owner.folder):
            raise InputError(
                f"This folder is a copy, and the run that was here before is now in {folder}. "
                "Both would use one container. Resume that run first, or rename this folder."
            )
    labels = owner_labels(owner)
    for tag, origin in images:
        if origin.key != owner.key and find_folder(origin, nearby) == owner.folder:
            label_as_own(client, tag, tag, owner)  # the journal has that name

    def save(container: str) -> str:
        tag = f"{owner.key}-{uuid.uuid4().hex[:8]}"
        with docker_client.reaching_engine():
            client.api.commit(container, repository=SAVED, tag=tag, conf={"Labels": labels})
        return f"{SAVED}:{tag}"

    names = {found["Names"][0] for found, _ in containers}
    moved = []
    for found, origin in containers:
        if origin.key != owner.key and find_folder(origin, nearby) == owner.folder:
            name = found["Names"][0].removeprefix(f"/orchestrate-{origin.key}-")
            remove = partial(orphans.remove_container, client, found, owner.folder)
            is_replaced = f"/{owner.marker(name)}" in names
            moved.append(MovedSandbox(name, partial(save, found["Id"]), remove, is_replaced))
    for found, origin in orphans.list_volumes(client, owner.id):
        if origin.key != owner.key and find_folder(origin, nearby) == owner.folder:
            fetch = partial(fetch_and_remove, client, found, owner.folder)
            moved.append(MovedSandbox(found["Name"], None, fetch))
    return moved
