"""Finds what runs have left on this machine: containers, saved images and local processes."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from docker.errors import DockerException
from docker.types import Mount

from orchestrator.errors import InputError
from orchestrator.files import remove
from orchestrator.sandbox import engine, local
from orchestrator.sandbox.base import Owner, hand_over_script
from orchestrator.sandbox.docker import CONFINED, SAVED

_LONGEST_HAND_OVER = 600  # seconds


@dataclass(frozen=True)
class Leftover:
    run: Path  # the folder of the run that made it
    what: str
    remove: Callable[[], None]


def in_docker() -> list[Leftover]:
    """Everything with our label, containers first. Nothing, where there is no engine."""
    try:
        client = engine.connect()
    except InputError:
        return []
    ours: Any = {"label": engine.FOLDER_LABEL}
    with engine.reaching_engine():
        containers = [
            Leftover(
                _run_of(found),
                f"container ({found['State']})",
                partial(_remove_container, client, found),
            )
            for found in client.api.containers(all=True, filters=ours)
            # A container that a person starts from one of our images inherits the label.
            if found["Names"][0].startswith(f"/orchestrate-{found['Labels'][engine.KEY_LABEL]}-")
        ]
        images = [
            Leftover(
                _run_of(found),
                "saved image",
                partial(_remove_image, client, tag),
            )
            for found in client.api.images(filters=ours)
            for tag in found["RepoTags"] or []
            if tag.startswith(f"{SAVED}:")
        ]
    return containers + images


def _run_of(found: Any) -> Path:
    return Path(found["Labels"][engine.FOLDER_LABEL])


def _remove_container(client: Any, found: Any) -> None:
    with engine.reaching_engine():
        client.api.remove_container(found["Id"], v=True, force=True)
    if os.geteuid() != 0:
        with suppress(DockerException, OSError):
            _hand_over(client, found)


def _hand_over(client: Any, found: Any) -> None:
    """Make its files the user's. If they have tried to delete them, it could not start to do that.

    The image may be one that an agent has changed, so this container gets no more than that one.
    """
    run = _run_of(found)
    written = [Path(mount["Source"]) for mount in found["Mounts"] if mount["RW"]]
    left = [path for path in written if path.is_relative_to(run) and path.is_dir()]
    if not left or run.stat().st_uid != os.geteuid():
        return
    with tempfile.TemporaryDirectory(dir=run) as owned:  # it shows who the user is, inside
        mounts = [Mount(f"/.files/{n}", str(path), type="bind") for n, path in enumerate(left)]
        helper = client.containers.create(
            found["ImageID"],
            entrypoint=["sh", "-c", hand_over_script("/.owner", "/.files/*")],
            command=[],
            user="0:0",
            mounts=[*mounts, Mount("/.owner", owned, type="bind", read_only=True)],
            network_mode="none",
            **CONFINED,
        )
        try:
            helper.start()
            helper.wait(timeout=_LONGEST_HAND_OVER)
        finally:
            helper.remove(v=True, force=True)


def _remove_image(client: Any, tag: str) -> None:
    with engine.reaching_engine():
        client.api.remove_image(tag)


def on_host(owner: Owner) -> list[Leftover]:
    """The host or bubblewrap sandboxes of one run."""

    def end(folder: Path) -> None:
        local.end_all(partial(local.marked, owner.marker(folder.name)))
        remove(folder)

    folders = [private.parent for private in owner.store.glob("*/private")]
    return [Leftover(owner.folder, "local sandbox", partial(end, folder)) for folder in folders]
