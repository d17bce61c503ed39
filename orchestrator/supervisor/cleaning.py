"""Which containers, images and processes belong to which run, and whether it still needs them."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.journal.reading import replay
from orchestrator.journal.status import read_status
from orchestrator.sandbox.leftovers import Leftover, in_docker, on_host
from orchestrator.supervisor.run import owner_of


def leftovers(runs_dir: Path, anywhere: bool = False) -> dict[Path, list[Leftover]]:
    """By run folder: those of the runs in `runs_dir`, deleted ones included."""
    found = [x for x in in_docker() if anywhere or x.run.is_relative_to(runs_dir)]
    for folder in all_runs(runs_dir):
        if any(folder.sandboxes.glob("*/private")):
            with suppress(InputError):
                found += on_host(owner_of(folder, replay(folder.journal)))
    by_run: dict[Path, list[Leftover]] = {}
    for leftover in found:
        by_run.setdefault(leftover.run, []).append(leftover)
    return by_run


def need(run: Path) -> Literal["running", "resumable", "none"]:
    folder = RunFolder(run)
    try:
        if folder.is_locked():
            return "running"
        return "none" if read_status(folder).state == "finished" else "resumable"
    except FileNotFoundError:
        return "none"
    except PermissionError:
        return "running"  # another user's, for all we know
    except InputError:
        return "resumable"
