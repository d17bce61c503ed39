"""Which containers, images and processes belong to which run, and whether it still needs them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.journal.status import read_status
from orchestrator.sandbox.orphans import Orphan, find_orphans


def leftovers(runs_dir: Path, anywhere: bool = False) -> dict[Path, list[Orphan]]:
    """By run folder: those of the runs in `runs_dir`, deleted and moved ones included."""
    found = find_orphans(all_runs(runs_dir))
    found = [orphan for orphan in found if anywhere or orphan.run.is_relative_to(runs_dir)]
    by_run: dict[Path, list[Orphan]] = {}
    for leftover in found:
        by_run.setdefault(leftover.run, []).append(leftover)
    return by_run


def need(run: Path, left: Sequence[Orphan]) -> Literal["running", "resumable", "moved", "none"]:
    """`moved`: no run that is known needs them, but one that was moved away may."""
    folder = RunFolder(run)
    unneeded: Literal["moved", "none"] = "moved" if any(x.is_stranded for x in left) else "none"
    try:
        if folder.is_locked():
            return "running"
        return unneeded if read_status(folder).state == "finished" else "resumable"
    except FileNotFoundError:
        return unneeded
    except PermissionError:
        return "running"  # another user's, for all we know
    except InputError:
        return "resumable"
