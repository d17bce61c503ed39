"""Makes and deletes the pods of one run, all in the namespace in which it began."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from orchestrator.errors import InputError
from orchestrator.sandbox.base import WORKSPACE, RunIdentity, SandboxDown
from orchestrator.sandbox.common.runtime import Pipes
from orchestrator.sandbox.kubernetes import locations, pod
from orchestrator.sandbox.kubernetes.cluster import Cluster, Manifest, Resource, locate
from orchestrator.sandbox.kubernetes.manifests import (
    SIDECAR,
    is_offline,
    patched,
    pod_manifest,
    policy_manifest,
)
from orchestrator.sandbox.streamed.containers import SIDECAR_WORKSPACE, Volume
from orchestrator.task.sections.sandbox.spec import SandboxSpec

Tell = Callable[[str], None]

_START_TIMEOUT = 900  # seconds
_DESCRIBE = 'echo "$(id -u):$(id -g)"; pwd; command -v python3 || :'


def ignore(why: str) -> None:
    """For a wait that nobody is told of."""


@dataclass(frozen=True)
class ImageFacts:
    """What only a running container can tell of its image."""

    pinned: str  # its name with a digest, if it came from a registry
    user: str
    workdir: str


class RunPods:
    """Its methods block, and any may raise SandboxDown."""

    def __init__(self, spec: SandboxSpec, owner: RunIdentity) -> None:
        self.spec = spec
        self.owner = owner
        self._images: dict[str, ImageFacts] = {}

    @cached_property
    def cluster(self) -> Cluster:
        try:
            location = locations.chosen_for(self.owner)
            return Cluster(location or locate(self.spec.context, self.spec.namespace))
        except InputError as error:
            raise SandboxDown(str(error)) from None

    def create(self, resource: Resource, manifest: Manifest) -> Manifest:
        """The one of that name, if it exists already."""
        locations.remember(self.cluster.location, self.owner)
        return self.cluster.create(resource, manifest)

    def start(self, manifest: Manifest, tell: Tell) -> Manifest:
        """Return the pod once it runs. If it cannot, nothing of it is left."""
        name = manifest["metadata"]["name"]
        if is_offline(manifest):  # first, so that the pod is never without it
            self.create("networkpolicies", policy_manifest(name, self.owner))
        try:
            self.create("pods", manifest)
        except SandboxDown:
            self.delete(name)
            raise
        return self.wait_until_running(name, tell)

    def wait_until_running(self, name: str, tell: Tell) -> Manifest:
        timeout = self.spec.start_timeout or _START_TIMEOUT
        try:
            return pod.wait_until_running(self.cluster, name, timeout, tell)
        except pod.PodCannotStart:
            self.delete(name)  # or it might start later, unseen
            raise

    def delete(self, name: str) -> None:
        pod.delete_pod(self.cluster, name)
        self.cluster.delete("networkpolicies", name)

    def exec_in_sidecar(self, name: str, command: Sequence[str]) -> Pipes:
        # containerd ends a program's input once its standard error is closed, so keep a copy open.
        holding = ["/bin/sh", "-c", 'exec "$@" 9>&2', "sh", *command]
        return self.cluster.exec(name, SIDECAR, holding).pipes()

    @contextmanager
    def small_pod(
        self, image: str, claim: str | None, tell: Tell = ignore, patch: Manifest | None = None
    ) -> Iterator[Manifest]:
        """One that runs for as long as the block does, without the task's resources."""
        name = self.owner.marker(f"brief-{uuid.uuid4().hex[:8]}")
        spec = self.spec.but(cpus=None, memory=None, gpus=None)
        shared = [Volume("workspace", SIDECAR_WORKSPACE, WORKSPACE, False)] if claim else []
        manifest = pod_manifest(name, self.owner, spec, image, shared, claim, is_online=False)
        found = self.start(patched(manifest, patch or {}), tell)
        try:
            yield found
        finally:
            self.delete(name)

    def inspect_image(self, image: str, tell: Tell = ignore) -> ImageFacts:
        """Have the cluster pull it, and run it for a moment."""
        if image in self._images:
            return self._images[image]
        as_in_image = {"name": SIDECAR, "securityContext": {"runAsUser": None, "runAsGroup": None}}
        with self.small_pod(image, None, tell, {"spec": {"containers": [as_in_image]}}) as found:
            command = ["/bin/sh", "-c", _DESCRIBE]
            describing = self.cluster.exec(found["metadata"]["name"], SIDECAR, command)
            user, workdir, *python = describing.finish("run a command").splitlines()
        if not python:
            raise InputError(
                f"The image {image} has no python3, which a sandbox in a cluster needs. "
                "Add it to the image, or choose another sandbox.image."
            )
        pulled = pod.container_status(found, SIDECAR).get("imageID", "")
        facts = ImageFacts(pin(image, pulled), user, workdir)
        self._images[image] = self._images[facts.pinned] = facts
        return facts


def pin(image: str, pulled: str) -> str:
    """Add the digest that a node has pulled, so that all nodes run the same if the tag moves.

    An image that was loaded onto the nodes has no digest by which another node could find it.
    """
    repository, _, digest = pulled.partition("@")
    last_word = image.rpartition("/")[2].partition(":")[0]
    is_from_registry = digest and repository.rpartition("/")[2] == last_word
    return f"{image}@{digest}" if is_from_registry and "@" not in image else image
