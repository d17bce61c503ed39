"""Finds what runs have left on this machine: containers, volumes, images and local processes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import replay
from orchestrator.sandbox.base import Orphan, RunIdentity
from orchestrator.sandbox.docker.leftovers import in_docker
from orchestrator.sandbox.kubernetes.leftovers import in_cluster_of, in_clusters
from orchestrator.sandbox.local.moves import end_marked, former_markers, list_local
from orchestrator.support.files import remove


def find_orphans(runs: Sequence[RunFolder], warn: Callable[[str], None]) -> list[Orphan]:
    """The local sandboxes of these runs, and all that any run has left in Docker or a cluster."""
    found = in_docker(runs) + in_clusters(runs, warn)
    for run in runs:
        with suppress(InputError):
            found += _on_host(run)
    return found


def orphans_of(run: RunFolder) -> list[Orphan]:
    capabilities = replay(run.journal).task.sandbox.capabilities
    if capabilities.in_cluster:
        found = in_cluster_of(run)
    else:
        found = in_docker() if capabilities.images else _on_host(run)
    return [orphan for orphan in found if orphan.run == run.path]


def orphaned_workspaces(run: RunFolder) -> list[Path]:
    """The copies of the workspace that a supervisor's checks had when it crashed."""
    return list(run.sandboxes.glob("*-files"))


def _on_host(run: RunFolder) -> list[Orphan]:
    """The host or bubblewrap sandboxes of one run."""
    folders = [private.parent for private in run.sandboxes.glob("*/private")]
    if not folders:
        return []
    owner = RunIdentity.of(run, replay(run.journal))

    def end(folder: Path) -> None:
        former = former_markers(owner, folder.name, list_local(owner.id))
        end_marked([owner.marker(folder.name), *former])
        remove(folder)

    return [Orphan(owner.folder, "local sandbox", partial(end, folder)) for folder in folders]
