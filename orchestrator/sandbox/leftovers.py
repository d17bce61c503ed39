"""Finds what runs have left on this machine: containers, saved images and local processes."""

import os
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
from orchestrator.sandbox.base import Owner
from orchestrator.sandbox.docker import SAVED

_HAND_OVER_ALL = 'set -- $(ls -nd /.run); find /.run ! -user "$3" -exec chown -h "$3:$4" {} +'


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
                partial(_remove_container, client, found["Id"], found["ImageID"], _run_of(found)),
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


def _remove_container(client: Any, name: str, image: str, run: Path) -> None:
    with engine.reaching_engine():
        client.api.remove_container(name, v=True, force=True)
        # The last chance to make its files the user's. It may no longer start, if they have
        # tried to delete them, so another container does it.
        if os.geteuid() != 0 and run.is_dir() and run.stat().st_uid == os.geteuid():
            with suppress(DockerException):
                client.containers.run(
                    image,
                    entrypoint=["sh", "-c", _HAND_OVER_ALL],
                    command=[],
                    user="0:0",
                    mounts=[Mount("/.run", str(run), type="bind")],
                    network_mode="none",
                    remove=True,
                )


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
