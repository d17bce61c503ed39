"""Finds the containers, volumes and images that runs have left, or made before they were moved."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from docker.errors import DockerException, NotFound
from docker.types import Mount

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.sandbox.base import MovedSandbox, Orphan, RunIdentity
from orchestrator.sandbox.common.runtime import chown_script
from orchestrator.sandbox.docker import client as docker_client
from orchestrator.sandbox.docker.create import CONFINED, create_container
from orchestrator.sandbox.docker.images import SAVED, label_as_own, new_saved_tag, owner_labels
from orchestrator.sandbox.docker.volumes import fetch_and_remove
from orchestrator.sandbox.origins import Origin, find_folder, mounted_from

_LONGEST_CHOWN = 600  # seconds


def in_docker(nearby: Sequence[RunFolder] = ()) -> list[Orphan]:
    """Everything with our label, containers first. Nothing, where there is no engine.

    `nearby` are runs that may have been moved since they made something.
    """
    try:
        client = docker_client.connect()
    except InputError:
        return []
    with docker_client.reaching_engine():
        containers, images = _list_docker(client)
        volumes = _list_volumes(client)

    def only_ours(listed: list[tuple[Any, Origin]]) -> list[tuple[Any, Origin, Path | None]]:
        """Other machines may use this engine too, and their runs are not gone but elsewhere."""
        placed = [(found, origin, find_folder(origin, nearby)) for found, origin in listed]
        return [
            (x, origin, folder) for x, origin, folder in placed if folder or origin.is_from_here
        ]

    left = []
    for found, origin, folder in only_ours(containers):
        run = folder or origin.made_in
        removal = partial(_remove_container, client, found, run)
        is_stranded = folder != origin.made_in
        left.append(Orphan(run, f"container ({found['State']})", removal, is_stranded))
    for found, origin, folder in only_ours(volumes):
        run = folder or origin.made_in
        removal = partial(fetch_and_remove, client, found, run)
        left.append(Orphan(run, "volume", removal, folder != origin.made_in))
    for tag, origin, folder in only_ours(images):
        run = folder or origin.made_in
        left.append(Orphan(run, "saved image", partial(_remove_image, client, tag)))
    return left


def take_over(client: Any, owner: RunIdentity) -> list[MovedSandbox]:
    """Label the saved images with the run's present folder, and return what else it left."""
    nearby = all_runs(RunFolder(owner.folder).runs_dir)
    containers, images = _list_docker(client, owner.id)
    for _, origin in containers:
        folder = find_folder(origin, nearby)
        if origin.key == owner.key and folder not in (None, owner.folder):
            raise InputError(
                f"This folder is a copy, and the run that was here before is now in {folder}. "
                "Both would use one container. Resume that run first, or rename this folder."
            )
    for tag, origin in images:
        if origin.key != owner.key and find_folder(origin, nearby) == owner.folder:
            label_as_own(client, tag, tag, owner)  # the journal has that name

    def save(container: str) -> str:
        tag = new_saved_tag(owner)
        labelled = {"Labels": owner_labels(owner)}
        with docker_client.reaching_engine():
            client.api.commit(container, SAVED, tag, pause=client.facts.has_cgroups, conf=labelled)
        return f"{SAVED}:{tag}"

    names = {found["Names"][0] for found, _ in containers}
    moved = []
    for found, origin in containers:
        if origin.key != owner.key and find_folder(origin, nearby) == owner.folder:
            name = found["Names"][0].removeprefix(f"/orchestrate-{origin.key}-")
            remove = partial(_remove_container, client, found, owner.folder)
            is_replaced = f"/{owner.marker(name)}" in names
            moved.append(MovedSandbox(name, partial(save, found["Id"]), remove, is_replaced))
    for found, origin in _list_volumes(client, owner.id):
        if origin.key != owner.key and find_folder(origin, nearby) == owner.folder:
            fetch = partial(fetch_and_remove, client, found, owner.folder)
            moved.append(MovedSandbox(found["Name"], None, fetch))
    return moved


def _list_docker(
    client: Any, run_id: str | None = None
) -> tuple[list[tuple[Any, Origin]], list[tuple[str, Origin]]]:
    """The containers, and the names of the saved images, of one run id or of all."""
    ours = {"label": docker_client.FOLDER_LABEL}
    containers = []
    for found in client.api.containers(all=True, filters=ours):
        origin = _origin(found)
        # A container that a person starts from one of our images inherits the label.
        is_ours = found["Names"][0].startswith(f"/orchestrate-{origin.key}-")
        if is_ours and run_id in (None, origin.run_id):
            with suppress(NotFound):  # it has just been removed
                pid = client.api.inspect_container(found["Id"])["State"]["Pid"]
                containers.append((found, replace(origin, in_use=mounted_from(pid))))
    traced = {origin.key: origin for _, origin in containers if origin.in_use}
    images = [
        (tag, traced.get(origin.key, origin))
        for found in client.api.images(name=SAVED, filters=dict(ours))
        if run_id in (None, (origin := _origin(found)).run_id)
        for in_full in found["RepoTags"] or []  # Podman writes the registry in front
        if (tag := in_full.removeprefix("docker.io/library/")).startswith(f"{SAVED}:")
    ]
    return containers, images


def _list_volumes(client: Any, run_id: str | None = None) -> list[tuple[Any, Origin]]:
    listed = client.api.volumes(filters={"label": docker_client.FOLDER_LABEL})["Volumes"] or []
    return [(found, _origin(found)) for found in listed if run_id in (None, _origin(found).run_id)]


def _origin(found: Any) -> Origin:
    labels = found["Labels"]
    key = labels.get(docker_client.KEY_LABEL, "")
    folder = Path(labels[docker_client.FOLDER_LABEL])
    return Origin(key, folder, machine=labels.get(docker_client.MACHINE_LABEL))


def _remove_container(client: Any, found: Any, run: Path) -> None:
    """`run` is the present folder of its run."""
    with docker_client.reaching_engine():
        client.api.remove_container(found["Id"], v=True, force=True)
    if os.geteuid() != 0:
        with suppress(DockerException, OSError):
            _chown_to_host(client, found, run)


def _chown_to_host(client: Any, found: Any, run: Path) -> None:
    """Make its files the user's. If they have tried to delete them, it could not start to do that.

    The image may be one that an agent has changed, so this container gets no more than that one.
    """
    made_in = _origin(found).made_in
    written = [Path(mount["Source"]) for mount in found["Mounts"] if mount["RW"]]
    own = [run / path.relative_to(made_in) for path in written if path.is_relative_to(made_in)]
    left = [path for path in own if path.is_dir()]
    if not left or run.stat().st_uid != os.geteuid():
        return
    with tempfile.TemporaryDirectory(dir=run) as owned:  # it shows who the user is, inside
        mounts = [Mount(f"/.files/{n}", str(path), type="bind") for n, path in enumerate(left)]
        name = f"orchestrate-chown-{Path(owned).name}"
        options = {
            "name": name,
            "entrypoint": ["sh", "-c", chown_script("/.owner", "/.files/*")],
            "command": [],
            "user": "0:0",
            "mounts": [*mounts, Mount("/.owner", owned, type="bind", read_only=True)],
            "network_mode": "none",
            **CONFINED,
        }
        create_container(client, found["ImageID"], options)
        helper = client.containers.get(name)
        try:
            helper.start()
            helper.wait(timeout=_LONGEST_CHOWN)
        finally:
            helper.remove(v=True, force=True)


def _remove_image(client: Any, tag: str) -> None:
    with docker_client.reaching_engine():
        client.api.remove_image(tag)
