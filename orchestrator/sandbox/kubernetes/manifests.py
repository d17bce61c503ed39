"""The objects that make up one sandbox: a pod, a claim for its workspace, and a network policy."""

import hashlib
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.sandbox.base import RunIdentity
from orchestrator.sandbox.kubernetes.cluster import Manifest
from orchestrator.sandbox.streamed.containers import SANDBOX_COMMAND, SIDECAR_COMMAND, Volume
from orchestrator.task.sections.sandbox.spec import SandboxSpec

SANDBOX = "sandbox"  # the names of the two containers
SIDECAR = "sidecar"
OURS = "app.kubernetes.io/managed-by=orchestrate"

# Annotations, which say whose an object is.
RUN_KEY = "orchestrate/key"
RUN_FOLDER = "orchestrate/folder"
MADE_BY = "orchestrate/made-by"
# Of a claim: where in the run's folder its files have their copy, and an image that can fetch them.
COPY_PLACE = "orchestrate/workspace"
READER_IMAGE = "orchestrate/image"
_OFFLINE = "orchestrate/offline"  # the label by which a policy selects its pod

_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "KILL"]
_DEFAULT_STORAGE = 10 << 30
_SHARED_MEMORY = 8 << 30


def this_user() -> str:
    """Other people may use the same namespace, and even the same paths."""
    return f"{os.getuid()}@{socket.gethostname()}"


def claim_manifest(
    name: str, owner: RunIdentity, spec: SandboxSpec, image: str, copy: Path | None
) -> Manifest:
    wanted = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": str(spec.storage or _DEFAULT_STORAGE)}},
        **({"storageClassName": spec.storage_class} if spec.storage_class else {}),
    }
    notes = {READER_IMAGE: image, COPY_PLACE: copy and str(copy.relative_to(owner.folder))}
    return {"metadata": patched(_metadata(name, owner), {"annotations": notes}), "spec": wanted}


def policy_manifest(name: str, owner: RunIdentity) -> Manifest:
    """With no rules, it lets nothing in or out."""
    selector = {"matchLabels": {_OFFLINE: _label_for(name)}}
    wanted = {"podSelector": selector, "policyTypes": ["Ingress", "Egress"]}
    return {"metadata": _metadata(name, owner), "spec": wanted}


def pod_manifest(
    name: str,
    owner: RunIdentity,
    spec: SandboxSpec,
    image: str,
    volumes: Sequence[Volume],
    claim: str | None,
    is_online: bool,
) -> Manifest:
    def mount(volume: Volume, path: str, is_writable: bool) -> Manifest:
        # The root of a new disk is not empty: it has lost+found.
        below = {"subPath": "files"} if volume.name == "workspace" else {}
        return {"name": volume.name, "mountPath": path, "readOnly": not is_writable, **below}

    limits = {"cpu": spec.cpus, "memory": spec.memory, "nvidia.com/gpu": spec.gpus}
    sandbox = _container(SANDBOX, image, SANDBOX_COMMAND, has_gpus=bool(spec.gpus)) | {
        "resources": {"limits": {key: str(value) for key, value in limits.items() if value}},
        "volumeMounts": [
            *(mount(each, each.in_sandbox, each.is_writable) for each in volumes),
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }
    sidecar = _container(SIDECAR, image, SIDECAR_COMMAND, has_gpus=False) | {
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
        "volumeMounts": [mount(each, each.in_sidecar, True) for each in volumes],
    }
    sources = {"workspace": {"persistentVolumeClaim": {"claimName": claim}}}
    shared_memory = spec.memory // 2 if spec.memory else _SHARED_MEMORY
    wanted = {
        "hostname": "sandbox",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [sandbox, sidecar],
        "volumes": [
            *({"name": x.name, **sources.get(x.name, {"emptyDir": {}})} for x in volumes),
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": str(shared_memory)}},
        ],
    }
    # An autoscaler would otherwise evict it to pack its nodes, and the agent's jobs would end.
    stays = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}
    pod = patched({"metadata": stays, "spec": wanted}, spec.pod or {})
    offline = {"labels": {_OFFLINE: None if is_online else _label_for(name)}}
    # A restarted container would lack its layer, while the pod's status still showed the old one.
    fixed = {
        "metadata": patched(_metadata(name, owner), offline),
        "spec": {"restartPolicy": "Never"},
    }
    return dict(patched(pod, fixed))


def is_offline(pod: Manifest) -> bool:
    return _OFFLINE in pod["metadata"]["labels"]


def patched(original: Any, patch: Any) -> Any:
    """Maps are merged, and so are lists whose items have names. None removes a key."""
    if isinstance(patch, dict):
        base = original if isinstance(original, dict) else {}
        merged = base | {key: patched(base.get(key), value) for key, value in patch.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if _has_names(original) and _has_names(patch):
        items = {item["name"]: item for item in original}
        changes = {item["name"]: item for item in patch}
        kept = [patched(item, changes.get(name, {})) for name, item in items.items()]
        return kept + [item for item in patch if item["name"] not in items]
    return patch


def _has_names(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(item, dict) and isinstance(item.get("name"), str) for item in value
    )


def _container(name: str, image: str, command: Sequence[str], has_gpus: bool) -> Manifest:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        # Kubernetes would read $$ as $, and $(NAME) as a variable.
        "command": [word.replace("$", "$$") for word in command],
        # A CUDA image sets this to `all`, which gives it every GPU of its node.
        "env": [] if has_gpus else [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsUser": 0,
            "runAsGroup": 0,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"], "add": _CAPABILITIES},
        },
    }


def _metadata(name: str, owner: RunIdentity) -> Manifest:
    label, _, value = OURS.partition("=")
    notes = {RUN_KEY: owner.key, RUN_FOLDER: str(owner.folder), MADE_BY: this_user()}
    return {"name": name, "labels": {label: value}, "annotations": notes}


def _label_for(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
