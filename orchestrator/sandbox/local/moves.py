"""Finds the host and bubblewrap sandboxes that a run started before its folder was moved."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil

from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.sandbox.base import MovedSandbox, RunIdentity
from orchestrator.sandbox.common.runtime import CONTROL
from orchestrator.sandbox.local import host
from orchestrator.sandbox.origins import Origin, find_folder, mounted_from


def take_over(owner: RunIdentity) -> list[MovedSandbox]:
    """A copy's sandboxes count too, since their paths have changed, but have no jobs to end."""
    origins = list_local(owner.id)
    moved = []
    for folder in (private.parent for private in owner.store.glob("*/private")):
        own = owner.marker(folder.name)
        others = [x for x in origins if x != own and x.endswith(f"-{folder.name}")]
        former = former_markers(owner, folder.name, origins)
        last = host.last_marker(folder)
        if former or (last != own if last else others and own not in origins):
            remove = partial(end_marked, former)
            moved.append(MovedSandbox(folder.name, None, remove, is_replaced=own in origins))
    return moved


def list_local(run_id: str) -> dict[str, Origin]:
    """By marker, the host and bubblewrap sandboxes of a run id that still have processes."""
    made_in: dict[tuple[str, str], Path] = {}
    in_use: dict[str, list[Path]] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            variables = process.environ()
            marker = variables.get("ORCHESTRATE_SANDBOX", "")
            if not (named := re.match(rf"orchestrate-({re.escape(run_id)}-\w+)-", marker)):
                continue
            if variables.get("ORCHESTRATE_DIR") == CONTROL:  # bubblewrap's arguments name it
                words = process.cmdline()
                paths = [a for a, b in pairwise(words) if b == f"{CONTROL}/bin"]
                in_use.setdefault(marker, []).extend(mounted_from(process.pid))
            else:
                paths = [f"{variables.get('ORCHESTRATE_DIR')}/bin"]
                in_use.setdefault(marker, []).append(Path(process.cwd()))
            for path in paths:
                made_in[marker, named[1]] = Path(path.rpartition("/.state/")[0])
    return {
        marker: Origin(key, folder, tuple(in_use.get(marker, ())))
        for (marker, key), folder in made_in.items()
    }


def former_markers(owner: RunIdentity, sandbox: str, origins: Mapping[str, Origin]) -> list[str]:
    """Those that a sandbox's processes got before the run's folder was moved."""
    return [
        marker
        for marker, origin in origins.items()
        if origin.key != owner.key and marker == f"orchestrate-{origin.key}-{sandbox}"
        if find_folder(origin, all_runs(RunFolder(owner.folder).runs_dir)) == owner.folder
    ]


def end_marked(markers: Iterable[str]) -> None:
    for marker in markers:
        host.end_all(partial(host.marked, marker))
