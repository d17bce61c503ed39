"""Starts and deletes a pod, and says in plain words why one does not start."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.kubernetes.cluster import Cluster, Manifest, Resource
from orchestrator.sandbox.kubernetes.manifests import SANDBOX, SIDECAR
from orchestrator.support.text import one_line
from orchestrator.support.units import format_duration

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_START_FAILURES = (
    "CreateContainerConfigError",
    "RunContainerError",
    "StartError",
    "ContainerCannotRun",
)
_LONGEST_DELETION = 90  # seconds
_QUIET_WAIT = 5  # seconds before a wait is worth a message


class PodCannotStart(SandboxDown):
    """The cluster answers, but this pod will not run."""


def claims_of(pod: Manifest) -> list[str]:
    sources = (volume.get("persistentVolumeClaim") for volume in pod["spec"].get("volumes", []))
    return [source["claimName"] for source in sources if source]


def is_running(pod: Manifest) -> bool:
    return all("running" in container_status(pod, x).get("state", {}) for x in (SANDBOX, SIDECAR))


def container_status(pod: Manifest, name: str) -> Manifest:
    statuses = pod["status"].get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == name), {})


def failure(pod: Manifest) -> str | None:
    """Why it will not run, or not run again, with any remedy."""
    name = pod["metadata"]["name"]
    status = pod["status"]
    if "deletionTimestamp" in pod["metadata"]:
        return f"The pod {name} has been evicted or deleted."
    ended = []
    for each in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        state = each.get("state", {})
        details = state.get("waiting") or state.get("terminated") or {}
        said = one_line(details.get("message", ""), 500)
        if details.get("reason") in _PULL_FAILURES:
            return (
                f"The cluster cannot pull the image {each['image']} ({said}). Check sandbox.image. "
                "An image of your own must be pushed to a registry, and a private one needs "
                "imagePullSecrets in sandbox.pod."
            )
        if details.get("reason") in _START_FAILURES:
            return (
                f"The pod's {each['name']} container does not start ({said}). "
                "The image needs /bin/sh and python3, and must be allowed to run as root."
            )
        if "terminated" in state and each["name"] in (SANDBOX, SIDECAR):
            ended.append(f"{each['name']}: {details.get('reason')} {said}".strip())
    if ended or status.get("phase") == "Failed":
        why = one_line(status.get("message") or "; ".join(ended), 500)
        return f"The pod {name} has ended ({why or 'it failed'})."
    return None


def wait_until_running(
    cluster: Cluster, name: str, timeout: float, tell: Callable[[str], None]
) -> Manifest:
    """Raises PodCannotStart, or another SandboxDown."""
    told = None
    why = "it is Pending"
    for waited in _polls(timeout):
        pod = cluster.get("pods", name)
        if pod is None:
            raise PodCannotStart(f"The pod {name} has been deleted.")
        if problem := failure(pod):
            raise PodCannotStart(problem)
        if is_running(pod):
            return pod
        if waited >= min(_QUIET_WAIT, timeout) and (why := _why_pending(cluster, pod)) != told:
            told = why
            tell(f"waiting for the pod {name}: {why}")
    raise PodCannotStart(
        f"The pod {name} did not start within {format_duration(timeout)}: {why}. "
        "Ask for less in sandbox.cpus, memory or gpus, check sandbox.pod and "
        "sandbox.storage_class, or raise sandbox.start_timeout to wait longer."
    )


def _why_pending(cluster: Cluster, pod: Manifest) -> str:
    reasons = [
        condition["message"]
        for condition in pod["status"].get("conditions", [])
        if condition["type"] == "PodScheduled" and condition.get("message")
    ] or _latest_events(cluster, pod)
    for name in claims_of(pod):
        claim = cluster.get("persistentvolumeclaims", name)
        if claim and claim["status"].get("phase") == "Pending":
            reasons += _latest_events(cluster, claim)
    return one_line("; ".join(x.rstrip(". ") for x in reasons), 700) or "it is Pending"


def _latest_events(cluster: Cluster, subject: Manifest) -> list[str]:
    with suppress(SandboxDown):  # we may not be allowed to read events
        about = f"involvedObject.uid={subject['metadata']['uid']}"
        events = cluster.find("events", fieldSelector=about)
        events.sort(key=lambda event: event.get("lastTimestamp") or "")
        return [event.get("message", "") for event in events[-2:]]
    return []


def delete_pod(cluster: Cluster, name: str) -> None:
    """Return once its processes have ended, or its node has stopped answering."""
    cluster.delete("pods", name)
    if not wait_until_gone(cluster, "pods", name):
        cluster.delete("pods", name, force=True)


def wait_until_gone(cluster: Cluster, resource: Resource, name: str) -> bool:
    return any(cluster.get(resource, name) is None for _ in _polls(_LONGEST_DELETION))


def _polls(timeout: float) -> Iterator[float]:
    """The seconds waited so far. The pauses grow, since many runs may wait at once."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < timeout:
        yield waited
        time.sleep(min(0.1 + waited / 10, 5))
    yield waited
