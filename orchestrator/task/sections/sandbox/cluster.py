"""Checks the keys of a sandbox that runs in a Kubernetes cluster."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from orchestrator.task.sections.types import Json, Words

_USE_A_VOLUME = (
    "a pod cannot see this machine's files; put them in the workspace or the image, "
    "or mount one of the cluster's volumes with sandbox.pod"
)
_REMEDIES = {
    "mounts": _USE_A_VOLUME,
    "rehearsal_mounts": _USE_A_VOLUME,
    "build": "a cluster builds no images; build it, push it to a registry, and name it in image",
    "pids": "Kubernetes limits processes for each node and not for each pod; remove it",
}
_SHARED_WITH_OTHERS = {
    "hostNetwork": "no NetworkPolicy applies to such a pod",
    "hostPID": "the agent could then end the node's processes",
    "shareProcessNamespace": "the agent could then reach into the sidecar",
}


def refuse_what_needs_this_machine(keys: Mapping[str, Any], section: str = "") -> None:
    """Raises ValueError, with the remedy."""
    problems = {key: remedy for key, remedy in _REMEDIES.items() if keys.get(key)}
    if not isinstance(keys.get("gpus") or 1, int):
        problems["gpus"] = "the cluster chooses the GPUs; write how many, such as 1"
    if (keys.get("entrypoint") or ())[:1] == ("image",):
        problems["entrypoint"] = (
            "a cluster cannot look up an image's entrypoint; write the command out"
        )
    if keys.get("transport") == "mount":
        problems["transport"] = "a pod shares no folder with this machine; remove it"
    for key, remedy in problems.items():
        raise ValueError(f"{section}{key} cannot be used with kind: kubernetes, since {remedy}")


def _namespace(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise ValueError(f"{name!r} cannot name a namespace; use small letters, digits and -")
    return name


def _has_name(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get("name"), str)


def _pod_patch(patch: dict[str, Any]) -> dict[str, Any]:
    for key, value in patch.items():
        if key not in ("metadata", "spec") or not isinstance(value, dict):
            raise ValueError(
                "this is part of a pod, so it holds only the maps `metadata` and `spec`, "
                "as in {spec: {nodeSelector: {pool: gpu}}}"
            )
    containers = patch.get("spec", {}).get("containers", [])
    if not (isinstance(containers, list) and all(map(_has_name, containers))):
        raise ValueError("spec.containers must be a list, such as [{name: sandbox}]")
    for key, why in _SHARED_WITH_OTHERS.items():
        if patch.get("spec", {}).get(key):
            raise ValueError(f"{key} is not allowed, since {why}; remove it")
    return patch


Namespace = Annotated[Words, AfterValidator(_namespace)]
PodPatch = Annotated[dict[str, Json], AfterValidator(_pod_patch)]
