"""Finds the pods, claims, policies and layers that runs have left, and nothing else."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.journal.reader import replay
from orchestrator.sandbox.base import MovedSandbox, Orphan, RunIdentity, SandboxDown
from orchestrator.sandbox.kubernetes import layers, locations
from orchestrator.sandbox.kubernetes.cluster import Cluster, Location, Manifest, Resource, locate
from orchestrator.sandbox.kubernetes.containers import has_files
from orchestrator.sandbox.kubernetes.manifests import (
    COPY_PLACE,
    MADE_BY,
    OURS,
    READER_IMAGE,
    RUN_FOLDER,
    RUN_KEY,
    SANDBOX,
    this_user,
)
from orchestrator.sandbox.kubernetes.pod import delete_pod
from orchestrator.sandbox.kubernetes.run_pods import RunPods
from orchestrator.sandbox.origins import Origin, find_folder
from orchestrator.sandbox.streamed.connection import SERVER_COMMAND, Connection
from orchestrator.sandbox.streamed.workspace import WorkspaceCopy
from orchestrator.support.files import remove

# In the order in which they can be deleted.
_WORDS: dict[Resource, str] = {
    "pods": "pod",
    "networkpolicies": "network policy",
    "persistentvolumeclaims": "volume claim",
}


@dataclass(frozen=True)
class _Found:
    cluster: Cluster
    resource: Resource
    manifest: Manifest
    origin: Origin
    folder: Path | None  # where its run is now

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    def delete(self) -> None:
        if self.resource == "pods":
            delete_pod(self.cluster, self.name)
            return
        if self.folder and COPY_PLACE in self.manifest["metadata"]["annotations"]:
            self._fetch_workspace(RunFolder(self.folder))
        self.cluster.delete(self.resource, self.name)

    def _fetch_workspace(self, run: RunFolder) -> None:
        """After a crash, a claim has work that the run's folder lacks."""
        notes = self.manifest["metadata"]["annotations"]
        volume = self.manifest["metadata"]["uid"]
        name = self.name.removeprefix(f"orchestrate-{self.origin.key}-")
        copy = WorkspaceCopy(run.path / notes[COPY_PLACE], run.sandboxes, name)
        if copy.is_older_than(volume):
            state = replay(run.journal)
            pods = RunPods(state.task.sandbox, RunIdentity.of(run, state))
            with pods.small_pod(notes[READER_IMAGE], self.name) as reader:
                pipes = pods.exec_in_sidecar(reader["metadata"]["name"], SERVER_COMMAND)
                with closing(Connection(pipes)) as connection:
                    copy.pull(connection, volume)
            copy.forget()

    def as_orphan(self) -> Orphan:
        what = _WORDS[self.resource]
        if self.resource == "pods":
            what += f" ({self.manifest['status'].get('phase', 'Pending').lower()})"
        is_stranded = self.folder != self.origin.made_in
        return Orphan(self.folder or self.origin.made_in, what, self.delete, is_stranded)


def in_clusters(runs: Sequence[RunFolder], warn: Callable[[str], None]) -> list[Orphan]:
    """All that any run of this user's has left, and the layers of these runs."""
    known = [*locations.of_user(), *(locations.of_run(run.sandboxes) for run in runs)]
    left = []
    for location in filter(_is_configured, dict.fromkeys(filter(None, known))):
        try:
            found = list(_find(Cluster(location), runs))
        except SandboxDown as error:
            warn(f"pods in {location} cannot be listed. {error}")
            continue
        if not found:
            locations.forget_if_unused(location)
        left += [each.as_orphan() for each in found]
    return left + [layer for run in runs for layer in _layers_of(run)]


def in_cluster_of(run: RunFolder) -> list[Orphan]:
    """Raises SandboxDown."""
    location = locations.of_run(run.sandboxes)
    found = _find(Cluster(location), [run]) if location else ()
    return [each.as_orphan() for each in found] + _layers_of(run)


def take_over(pods: RunPods) -> list[MovedSandbox]:
    """What the run made under its folder's old path, which is part of every name."""
    owner = pods.owner
    ours = [
        each
        for each in _find(pods.cluster, all_runs(RunFolder(owner.folder).runs_dir))
        if each.origin.run_id == owner.id and each.folder == owner.folder
    ]
    names = {each.name for each in ours if each.resource == "pods"}
    moved = []
    for each in ours:
        if each.origin.key == owner.key:
            continue
        name = each.name.removeprefix(f"orchestrate-{each.origin.key}-")
        if each.resource == "pods" and has_files(each.manifest):
            containers = each.manifest["spec"]["containers"]
            base = next(x["image"] for x in containers if x["name"] == SANDBOX)
            save = partial(layers.save_layer, pods.cluster, each.name, base, owner)
            moved.append(MovedSandbox(name, save, each.delete, owner.marker(name) in names))
        else:
            moved.append(MovedSandbox(name, None, each.delete, is_replaced=True))
    return moved


def _find(cluster: Cluster, nearby: Sequence[RunFolder]) -> Iterator[_Found]:
    for resource in _WORDS:
        for manifest in cluster.find(resource, labelSelector=OURS):
            metadata = manifest["metadata"]
            notes = metadata.get("annotations", {})
            key = notes.get(RUN_KEY)
            # A person's copy of a pod, such as `kubectl debug` makes, has another name.
            if RUN_FOLDER not in notes or not metadata["name"].startswith(f"orchestrate-{key}-"):
                continue
            if resource == "persistentvolumeclaims" and "deletionTimestamp" in metadata:
                continue
            origin = Origin(key, Path(notes[RUN_FOLDER]))
            folder = find_folder(origin, nearby)
            # That its folder is not here says nothing of a run on another machine.
            if notes.get(MADE_BY) == this_user() or folder == origin.made_in:
                yield _Found(cluster, resource, manifest, origin, folder)


def _is_configured(location: Location) -> bool:
    try:
        return locate(location.context, location.namespace) == location
    except InputError:
        return False


def _layers_of(run: RunFolder) -> list[Orphan]:
    files = layers.layers_in(run.sandboxes)
    return [Orphan(run.path, "saved image", partial(remove, file)) for file in files]
