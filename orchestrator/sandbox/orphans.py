"""Finds what runs have left on this machine: containers, volumes, images and local processes."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from docker.errors import DockerException, NotFound
from docker.types import Mount

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import replay
from orchestrator.sandbox.base import RunIdentity
from orchestrator.sandbox.docker import client as docker_client
from orchestrator.sandbox.docker.container import CONFINED, SAVED
from orchestrator.sandbox.docker.volumes import fetch_and_remove
from orchestrator.sandbox.local.moves import end_marked, former_markers, list_local
from orchestrator.sandbox.mounted.runtime import chown_script
from orchestrator.sandbox.origins import Origin, find_folder, mounted_from
from orchestrator.support.files import remove

_LONGEST_CHOWN = 600  # seconds


@dataclass(frozen=True)
class Orphan:
    """One container, volume, saved image or local sandbox."""

    run: Path  # the folder of the run that made it: where that is now, or else where it was
    what: str
    remove: Callable[[], None]
    is_stranded: bool = False  # its run is no longer in the folder that made it


def find_orphans(runs: Sequence[RunFolder]) -> list[Orphan]:
    """The local sandboxes of these runs, and all that any run has left in Docker."""
    found = _in_docker(runs)
    for run in runs:
        with suppress(InputError):
            found += _on_host(run)
    return found


def orphans_of(run: RunFolder) -> list[Orphan]:
    uses_images = replay(run.journal).task.sandbox.capabilities.images
    found = _in_docker() if uses_images else _on_host(run)
    return [orphan for orphan in found if orphan.run == run.path]


def orphaned_workspaces(run: RunFolder) -> list[Path]:
    """The copies of the workspace that a supervisor's checks had when it crashed."""
    return list(run.sandboxes.glob("*-files"))


def _in_docker(nearby: Sequence[RunFolder] = ()) -> list[Orphan]:
    """Everything with our label, containers first. Nothing, where there is no engine.

    `nearby` are runs that may have been moved since they made something.
    """
    try:
        client = docker_client.connect()
    except InputError:
        return []
    with docker_client.reaching_engine():
        containers, images = list_docker(client)
        volumes = list_volumes(client)
    left = []
    for found, origin in containers:
        folder = find_folder(origin, nearby)
        run = folder or origin.made_in
        removal = partial(remove_container, client, found, run)
        is_stranded = folder != origin.made_in
        left.append(Orphan(run, f"container ({found['State']})", removal, is_stranded))
    for found, origin in volumes:
        folder = find_folder(origin, nearby)
        run = folder or origin.made_in
        removal = partial(fetch_and_remove, client, found, run)
        left.append(Orphan(run, "volume", removal, folder != origin.made_in))
    for tag, origin in images:
        run = find_folder(origin, nearby) or origin.made_in
        left.append(Orphan(run, "saved image", partial(_remove_image, client, tag)))
    return left


def list_docker(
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
        for tag in found["RepoTags"] or []
        if tag.startswith(f"{SAVED}:")
    ]
    return containers, images


def list_volumes(client: Any, run_id: str | None = None) -> list[tuple[Any, Origin]]:
    listed = client.api.volumes(filters={"label": docker_client.FOLDER_LABEL})["Volumes"] or []
    return [(found, _origin(found)) for found in listed if run_id in (None, _origin(found).run_id)]


def _origin(found: Any) -> Origin:
    labels = found["Labels"]
    return Origin(labels.get(docker_client.KEY_LABEL, ""), Path(labels[docker_client.FOLDER_LABEL]))


def remove_container(client: Any, found: Any, run: Path) -> None:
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
        helper = client.containers.create(
            found["ImageID"],
            entrypoint=["sh", "-c", chown_script("/.owner", "/.files/*")],
            command=[],
            user="0:0",
            mounts=[*mounts, Mount("/.owner", owned, type="bind", read_only=True)],
            network_mode="none",
            **CONFINED,
        )
        try:
            helper.start()
            helper.wait(timeout=_LONGEST_CHOWN)
        finally:
            helper.remove(v=True, force=True)


def _remove_image(client: Any, tag: str) -> None:
    with docker_client.reaching_engine():
        client.api.remove_image(tag)


def _on_host(run: RunFolder) -> list[Orphan]:
    """The host or bubblewrap sandboxes of one run."""
    folders = [private.parent for private in run.sandboxes.glob("*/private")]
    if not folders:
        return []
    owner = RunIdentity.of(run, replay(run.journal))

    def end(folder: Path) -> None:
        former = former_markers(owner, folder.name, list_local(owner.id))
        end_marked([owner.marker(folder.name), *former])
        remove(folder)

    return [Orphan(owner.folder, "local sandbox", partial(end, folder)) for folder in folders]
