"""Finds, pulls or builds the image that a task names."""

import hashlib
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from socket import gethostname
from typing import Any

import docker
from docker.errors import APIError, ImageNotFound
from docker.utils.build import tar

from orchestrator.errors import InputError
from orchestrator.sandbox.base import RunIdentity
from orchestrator.sandbox.docker.client import FOLDER_LABEL, KEY_LABEL, MACHINE_LABEL, explain
from orchestrator.support.resources import shipped
from orchestrator.support.text import clip
from orchestrator.task.importers import harbor
from orchestrator.task.sections.sandbox.spec import SandboxSpec

LOCAL_BASE = "orchestrate-base"  # made by sandboxes/make-base.sh
SAVED = "orchestrate-saved"  # the repository of every image that a run saves
# What git keeps beside the history can hold credentials.
_OF_GIT = ("config", "config.worktree", "FETCH_HEAD", "logs", "hooks")
_PRIVATE = (
    *("**/.git-credentials", "**/.gitcookies", "**/.git/worktrees"),
    *(f"**/.git/{name}" for name in (*_OF_GIT, "*.config", "*.inc", "*credentials*")),
    *(f"**/.git/modules/**/{name}" for name in _OF_GIT),
)

Tell = Callable[[str], None]


def find(client: docker.DockerClient, name: str) -> str | None:
    try:
        return str(client.images.get(name).id)
    except ImageNotFound:
        return None


def provide(
    client: docker.DockerClient, spec: SandboxSpec, left_out: Sequence[Path], tell: Tell
) -> str:
    """The id of the task's image. `left_out` stays out of a build's context."""
    if spec.build:
        dockerfile = spec.build / "Dockerfile" if spec.build.is_dir() else spec.build
        tell(f"building {dockerfile}")
        return _build(client, dockerfile, build_tag(dockerfile), left_out)
    if spec.image:
        return _named(client, spec.image, tell)
    return _default(client, tell)


def owner_labels(owner: RunIdentity) -> dict[str, str]:
    return {KEY_LABEL: owner.key, FOLDER_LABEL: str(owner.folder), MACHINE_LABEL: gethostname()}


def new_saved_tag(owner: RunIdentity) -> str:
    return f"{owner.key}-{uuid.uuid4().hex[:8]}"


def label_as_own(client: docker.DockerClient, image: str, name: str, owner: RunIdentity) -> None:
    """Labels cannot be changed, so `name` goes to a new, empty layer on top of the image."""
    unstarted = client.containers.create(
        image,
        name=owner.marker(f"relabel-{uuid.uuid4().hex[:8]}"),
        labels=owner_labels(owner),
        network_mode="none",
        use_config_proxy=False,
    )
    try:
        repository, _, tag = name.partition(":")
        unstarted.commit(repository, tag, pause=False)
    finally:
        unstarted.remove(v=True)


def build_tag(dockerfile: Path) -> str:
    return f"orchestrate-build:{_short(str(dockerfile))}"


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _named(client: docker.DockerClient, name: str, tell: Tell) -> str:
    try:
        if found := find(client, name):
            return found
        tell(f"pulling {name}")
        return str(client.images.pull(name).id)
    except APIError as error:
        raise InputError(
            f"The image {name} is not in the engine and could not be pulled ({explain(error)}). "
            "Check sandbox.image, `docker pull` or `docker load` it, or use sandbox.build."
        ) from None


def _default(client: docker.DockerClient, tell: Tell) -> str:
    dockerfile = shipped("sandboxes") / "Dockerfile"
    base = find(client, LOCAL_BASE)
    tag = f"orchestrate-sandbox:{_short(dockerfile.read_text() + (base or ''))}"
    if found := find(client, tag):
        return found
    tell("building the default image, once")
    try:
        return _build(client, dockerfile, tag, buildargs={"BASE": LOCAL_BASE} if base else {})
    except InputError as error:
        raise InputError(
            f"{error}\nWhere no registry can be reached, make a base image first with "
            f"`sh {dockerfile.with_name('make-base.sh')}`, or set sandbox.image to one you have."
        ) from None


def _pack_context(dockerfile: Path, left_out: Sequence[Path]) -> Any:
    """The folder of a Dockerfile, as an open tar."""
    root = dockerfile.parent
    ignore_file = root / ".dockerignore"
    # `COPY . .` must not bring keys, hidden graders or other runs' transcripts into the sandbox.
    private = [] if harbor.is_published_context(root) else ["**/.env"]
    private += [*_PRIVATE, *(str(p.relative_to(root)) for p in left_out if root in p.parents)]
    try:
        text = ignore_file.read_text("utf-8-sig", "replace") if ignore_file.is_file() else ""
        lines = (line.strip() for line in text.splitlines() if not line.startswith("#"))
        ignored = [*filter(None, lines), *private]
        return tar(root, exclude=ignored, dockerfile=(dockerfile.name, None))
    except OSError as error:
        raise InputError(
            f"The folder of {dockerfile} cannot be sent to the engine "
            f"({error.__cause__ or error}). List what the build does not need in {ignore_file}."
        ) from None


def _build(
    client: docker.DockerClient,
    dockerfile: Path,
    tag: str,
    left_out: Sequence[Path] = (),
    **options: Any,
) -> str:
    log = ""
    try:
        with _pack_context(dockerfile, left_out) as context:
            for step in client.api.build(
                fileobj=context,
                custom_context=True,
                dockerfile=dockerfile.name,
                tag=tag,
                rm=True,
                forcerm=True,
                decode=True,
                **options,
            ):
                failure = (step.get("errorDetail") or {}).get("message") or step.get("error", "")
                log = clip(log + step.get("stream", "") + failure, 4000)
                if failure:
                    raise InputError(f"{dockerfile} did not build:\n{log}")
    except APIError as error:
        raise InputError(
            f"{dockerfile} did not build: {explain(error)}\n"
            "If it needs BuildKit, run `docker build` yourself and set sandbox.image."
        ) from None
    return _named(client, tag, lambda _: None)
