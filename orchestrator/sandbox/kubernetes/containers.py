"""A streamed sandbox as one pod, with the sandbox and its sidecar as two containers."""

import os
import posixpath
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from orchestrator.sandbox.base import (
    WORKSPACE,
    InteractiveProcess,
    SandboxConfig,
    SandboxDown,
    StartResult,
)
from orchestrator.sandbox.common.runtime import Pipes
from orchestrator.sandbox.docker.artifacts import keep_harmless
from orchestrator.sandbox.kubernetes import layers, pod
from orchestrator.sandbox.kubernetes.cluster import Manifest
from orchestrator.sandbox.kubernetes.interactive import PodProcess
from orchestrator.sandbox.kubernetes.manifests import (
    OURS,
    SANDBOX,
    claim_manifest,
    pod_manifest,
)
from orchestrator.sandbox.kubernetes.run_pods import RunPods, Tell, ignore
from orchestrator.sandbox.streamed.containers import Containers, volumes, workspace_name
from orchestrator.task.sections.sandbox.spec import AS_IN_IMAGE

_PROGRESS = "orchestrate/progress"  # an annotation, which nothing in the pod can change

# A cluster can change a pod as it admits it. Signal no process that is not the sandbox's own.
_OWN_PROCESSES = 'read -r init </proc/1/cmdline; case $init in *"${0%/*}"*) ;; *) exit 1 ;; esac; '
# It first prints the processes that were stopped already, and so must stay stopped afterwards.
_FREEZE = (
    'for file in /proc/[0-9]*/stat; do read -r line <"$file" && '
    'case ${line##*) } in T*) echo "${line%% *}" ;; esac; done; kill -STOP -1; exit 0'
)
_THAW = 'kill -CONT -1; [ $# -eq 0 ] || kill -STOP "$@"; exit 0'
_KILL = "kill -9 -1; rm -rf /dev/shm/* /dev/shm/.[!.]*; exit 0"  # as a restart would


class _Progress(msgspec.Struct):
    """What we have done to the sandbox since it was given its layer."""

    frozen: list[str] | None = None  # if it is frozen: the processes that were stopped before
    was_killed: bool = False


def _progress_of(found: Manifest | None) -> _Progress | None:
    """None unless the sandbox runs, and has all its files."""
    if not (found and pod.is_running(found) and _PROGRESS in found["metadata"]["annotations"]):
        return None
    return msgspec.json.decode(found["metadata"]["annotations"][_PROGRESS], type=_Progress)


def has_files(found: Manifest | None) -> bool:
    return _progress_of(found) is not None


class PodContainers:
    """Implements `Containers`."""

    def __init__(self, pods: RunPods, config: SandboxConfig) -> None:
        self.name = pods.owner.marker(config.name)
        self.claim = pods.owner.marker(workspace_name(config, pods.owner))
        self.on_wait: Tell = ignore
        self._pods = pods
        self._config = config
        self._spec = config.spec or pods.spec
        self._base = layers.base_of(config.image)

    @property
    def workdir(self) -> str:
        if self._spec.workdir != AS_IN_IMAGE:
            return self._spec.workdir or WORKSPACE
        found = self._pods.inspect_image(self._base).workdir.rstrip("/")
        return found or ("/" if self._config.bare else WORKSPACE)  # nothing mounts at /

    @property
    def user(self) -> str | None:
        user = self._spec.user or ""
        if user == AS_IN_IMAGE:
            user = self._pods.inspect_image(self._base).user
        return None if user.partition(":")[0] in ("", "0", "root") else user

    def start_sidecar(self) -> str:
        cluster = self._pods.cluster
        found = cluster.get("pods", self.name)
        if found and pod.failure(found):  # it was evicted, most likely
            pod.delete_pod(cluster, self.name)
            found = None
        volume = "" if self._config.bare else self._ensure_claim(is_in_use=found is not None)
        if not (found and pod.is_running(found)):
            self._pods.start(self._manifest(), self.on_wait)
        return volume

    def _manifest(self) -> Manifest:
        config = self._config
        shared = volumes(config, self.workdir)
        is_online = config.network is True
        manifest = pod_manifest(
            self.name, self._pods.owner, self._spec, self._base, shared, self.claim, is_online
        )
        for container in manifest["spec"]["containers"]:
            if container["name"] == SANDBOX:  # a missing one is made, which a bare sandbox needs
                container["workingDir"] = self.workdir if config.bare else "/"
        return manifest

    def _ensure_claim(self, is_in_use: bool) -> str:
        cluster = self._pods.cluster
        claim = cluster.get("persistentvolumeclaims", self.claim)
        if claim and "deletionTimestamp" in claim["metadata"] and not is_in_use:
            if not pod.wait_until_gone(cluster, "persistentvolumeclaims", self.claim):
                raise SandboxDown(f"The volume claim {self.claim} is still being deleted.")
            claim = None
        if claim is None:
            wanted = claim_manifest(
                self.claim, self._pods.owner, self._spec, self._base, self._config.workspace
            )
            claim = self._pods.create("persistentvolumeclaims", wanted)
        return str(claim["metadata"]["uid"])

    def exec_in_sidecar(self, command: Sequence[str]) -> Pipes:
        return self._pods.exec_in_sidecar(self.name, command)

    def start(self) -> StartResult:
        # A new pod is never made here, since its sidecar would have none of our scripts.
        found = self._pods.wait_until_running(self.name, self.on_wait)
        progress = _progress_of(found)
        if progress is None:
            self._apply_layer()
            self._record(_Progress())
            return "created"
        if progress.frozen is not None:
            self._run("continue its jobs", _OWN_PROCESSES + _THAW, *progress.frozen)
        if progress != _Progress():
            self._record(_Progress())
        return "restarted" if progress.was_killed else "running"

    def _apply_layer(self) -> None:
        try:
            if layer := layers.layer_of(self._config.image, self._pods.owner):
                layers.apply_layer(self._pods.cluster, self.name, layer)
        except SandboxDown:
            with suppress(SandboxDown):  # half a layer may have left it with half a python3
                self.stop()
            raise

    def attach(
        self, variables: Mapping[str, str], size: os.terminal_size | None
    ) -> InteractiveProcess:
        self._require_files()
        return PodProcess(self._pods.cluster, self.name, self.user, variables, size)

    def receive(self, source: Containers, paths: Sequence[str]) -> None:
        assert isinstance(source, PodContainers)
        cluster = self._pods.cluster
        scratch = self._pods.owner.store
        for path in paths:
            whole = posixpath.normpath(posixpath.join(source.workdir, path))
            with (
                tempfile.TemporaryFile(dir=scratch) as given,
                tempfile.TemporaryFile(dir=scratch) as kept,
            ):
                layers.download_path(cluster, source.name, whole, given)
                if layers.holds_only(given, posixpath.basename(whole)):
                    keep_harmless(given, kept, whole)
                    layers.upload_tar(cluster, self.name, kept)

    def save(self) -> str:
        self._require_files()
        return layers.save_layer(self._pods.cluster, self.name, self._base, self._pods.owner)

    def freeze(self) -> None:
        progress = _progress_of(self._pods.cluster.get("pods", self.name))
        if progress and progress.frozen is None:
            # Recorded first, or a crash here would leave it frozen for good.
            self._record(msgspec.structs.replace(progress, frozen=[]))
            if stopped := self._run("suspend its jobs", _OWN_PROCESSES + _FREEZE).split():
                self._record(msgspec.structs.replace(progress, frozen=stopped))

    def kill(self) -> None:
        if has_files(self._pods.cluster.get("pods", self.name)):
            self._record(_Progress(was_killed=True))
            try:
                self._run("end its jobs", _OWN_PROCESSES + _KILL)
            except SandboxDown:  # it has no room for even that
                self.stop()

    def stop(self) -> None:
        self._pods.delete(self.name)

    def remove(self) -> None:
        self.stop()  # every other volume goes with the pod

    def delete_workspace(self) -> None:
        cluster = self._pods.cluster
        claims = [pod.claims_of(each) for each in cluster.find("pods", labelSelector=OURS)]
        if not any(self.claim in names for names in claims):
            cluster.delete("persistentvolumeclaims", self.claim)

    def _require_files(self) -> None:
        if not has_files(self._pods.cluster.get("pods", self.name)):
            raise SandboxDown("The sandbox's pod is not running.")

    def _record(self, progress: _Progress) -> None:
        notes = {_PROGRESS: msgspec.json.encode(progress).decode()}
        self._pods.cluster.annotate_pod(self.name, notes)

    def _run(self, doing: str, script: str, *arguments: str) -> str:
        command = ["/bin/sh", "-c", script, layers.NOT_A_JOB, *arguments]
        return self._pods.cluster.exec(self.name, SANDBOX, command).finish(doing)
