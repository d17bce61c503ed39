"""The sandboxes and images of a run that works in a Kubernetes cluster."""

from collections.abc import Callable
from functools import partial

from orchestrator.errors import InputError
from orchestrator.sandbox.base import (
    ImageEntrypoint,
    MovedSandbox,
    RunIdentity,
    SandboxConfig,
    SandboxDown,
    SandboxHooks,
)
from orchestrator.sandbox.kubernetes import layers, leftovers
from orchestrator.sandbox.kubernetes.cluster import require_client
from orchestrator.sandbox.kubernetes.containers import PodContainers
from orchestrator.sandbox.kubernetes.run_pods import RunPods
from orchestrator.sandbox.streamed.sandbox import StreamedBackend, StreamedSandbox
from orchestrator.task.sections.sandbox.spec import SandboxSpec

DEFAULT_IMAGE = "python:3.12-bookworm"  # the base of sandboxes/Dockerfile


class KubernetesBackend(StreamedBackend):
    """Saved images are files of ours, so the cluster is first asked when a pod is needed."""

    def __init__(self, spec: SandboxSpec, owner: RunIdentity) -> None:
        require_client()
        self.pods = RunPods(spec, owner)
        super().__init__(spec, owner, partial(PodContainers, self.pods))

    def sandbox(self, config: SandboxConfig, hooks: SandboxHooks | None = None) -> StreamedSandbox:
        sandbox = super().sandbox(config, hooks)
        if hooks and isinstance(containers := sandbox.runtime.containers, PodContainers):
            containers.on_wait = hooks.on_wait
        return sandbox

    def image(self, tell: Callable[[str], None], spec: SandboxSpec | None = None) -> str:
        name = (spec or self.spec).image or DEFAULT_IMAGE
        try:
            tell(f"trying {name} in {self.pods.cluster.location}")
            return self.pods.inspect_image(name, tell).pinned
        except SandboxDown as error:
            raise InputError(str(error)) from None

    def describe(self) -> str:
        return f"Kubernetes, in {self.pods.cluster.location}"

    def has(self, image: str) -> bool:
        layer = layers.layer_of(image, self.owner)
        return layer is None or layer.is_file()

    def entrypoint_of(self, image: str) -> ImageEntrypoint:
        return ImageEntrypoint()  # a task that asks for the image's own is refused

    def copy_image(self, image: str, source: RunIdentity) -> str:
        return layers.share_layer(image, source, self.owner)

    def forget(self, image: str) -> None:
        if layer := layers.layer_of(image, self.owner):
            layer.unlink(missing_ok=True)

    def take_over(self) -> list[MovedSandbox]:
        return leftovers.take_over(self.pods)
