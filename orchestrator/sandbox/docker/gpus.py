"""Asks the engine for a sandbox's GPUs, and makes sure that it got them."""

import re

from docker.errors import APIError
from docker.types import DeviceRequest

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.docker.client import Engine, explain
from orchestrator.task.sections.sandbox.spec import SandboxSpec

_FOR_DOCKER = "`docker run --rm --gpus all IMAGE nvidia-smi` works"
_FOR_PODMAN = (
    "`podman run --rm --device nvidia.com/gpu=all IMAGE nvidia-smi` works (it needs "
    "`sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`)"
)
_REMEDY = (
    "Check the count or ids with `nvidia-smi -L`, and install the NVIDIA Container Toolkit, so "
    "that {}. To run without a GPU, add --set sandbox.gpus=null, or score.sandbox.gpus=null if "
    "the scorer has its own."
)
_LIST_DEVICES = "ls -d /dev/nvidia[0-9]* /dev/dxg /dev/kfd /dev/nvhost-gpu 2>/dev/null"


def device_requests(spec: SandboxSpec) -> list[DeviceRequest]:
    if isinstance(spec.gpus, tuple):
        return [DeviceRequest(device_ids=list(spec.gpus), capabilities=[["gpu"]])]
    count = -1 if spec.gpus == "all" else spec.gpus
    return [DeviceRequest(count=count, capabilities=[["gpu"]])] if count else []


def start_with_gpus(engine: Engine, container: str) -> None:
    """Raises SandboxDown, and then leaves the container stopped."""
    api = engine.api
    remedy = _REMEDY.format(_FOR_PODMAN if engine.is_podman else _FOR_DOCKER)
    try:
        api.start(container)
    except APIError as error:
        if not re.search("gpu|nvidia|device", explain(error), re.IGNORECASE):
            raise
        raise SandboxDown(
            f"The engine cannot give this sandbox a GPU ({explain(error)}). {remedy}"
        ) from None
    # An engine may accept the request and ignore it.
    if not api.exec_start(api.exec_create(container, ["sh", "-c", _LIST_DEVICES])["Id"]):
        api.kill(container)
        raise SandboxDown(f"The engine started this sandbox without its GPU. {remedy}")
