"""Which containers, images and processes belong to which run, and whether it still needs them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from orchestrator.errors import InputError
from orchestrator.journal.folder import COMPARISON, SETUPS, RunFolder, all_runs
from orchestrator.journal.status import read_status
from orchestrator.sandbox.base import Orphan
from orchestrator.sandbox.orphans import find_orphans
from orchestrator.startup.setup_cache import SetupCache, cached_setups

Need = Literal["running", "resumable", "moved", "cached", "none"]


def leftovers(
    runs_dir: Path, anywhere: bool = False, warn: Callable[[str], None] = lambda text: None
) -> dict[Path, list[Orphan]]:
    """By the folder of a run or a cached setup in `runs_dir`, deleted and moved ones included."""
    found = find_orphans(all_runs(runs_dir), warn)
    found = [orphan for orphan in found if anywhere or orphan.run.is_relative_to(runs_dir)]
    holders = [runs_dir, *(plan.parent for plan in runs_dir.glob(f"*/{COMPARISON}"))]
    setups = [setup for holder in holders for setup in cached_setups(holder)]
    found += [Orphan(setup.path, "copy of setup's files", setup.remove) for setup in setups]
    by_run: dict[Path, list[Orphan]] = {}
    for leftover in found:
        by_run.setdefault(leftover.run, []).append(leftover)
    return by_run


def setup_name(path: Path) -> str | None:
    """What to call this folder, if it is a cached setup's."""
    task = path.parent
    if task.parent.name != SETUPS:
        return None
    comparison = SetupCache(task).comparison
    return f"setup of {task.name}" + (f" in {comparison.name}" if comparison else "")


def need(run: Path, left: Sequence[Orphan]) -> Need:
    """`moved`: no run that is known needs them, but one that was moved away may."""
    if setup_name(run) and run.is_dir():
        return "running" if SetupCache(run.parent).is_in_use() else "cached"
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
