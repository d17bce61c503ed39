"""Works out which run folder a container, image or process belongs to, after moves and copies.

All that a run makes carries the run's id and the path that its folder had then. A copy of the
folder has the same id, so the id alone does not say.
"""

import os
import re
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.sandbox.common.runtime import CONTROL


@dataclass(frozen=True)
class Origin:
    """What a container, image or process tells of the run that made it."""

    key: str  # the owner's
    made_in: Path  # the run's folder at that time
    in_use: tuple[Path, ...] = ()  # present paths of folders that its processes have open
    machine: str | None = None  # the supervisor's host name, if that is known

    @property
    def is_from_here(self) -> bool:
        return self.machine in (None, socket.gethostname())

    @property
    def run_id(self) -> str:
        return self.key.rpartition("-")[0]


def find_folder(origin: Origin, nearby: Sequence[RunFolder] = ()) -> Path | None:
    """Where the run is now. None if it was deleted, or moved to a place that cannot be found."""

    def holds_run(folder: Path) -> bool:
        return RunFolder(folder).run_id() == origin.run_id

    known = [*filter(holds_run, [origin.made_in, *(folder.path for folder in nearby)])]
    places = (folder for path in origin.in_use for folder in (path, *path.parents))
    if used := next(filter(holds_run, places), None):
        return next((folder for folder in known if folder.samefile(used)), used)
    if origin.made_in in known:
        return origin.made_in
    with suppress(OSError):
        beside = all_runs(RunFolder(origin.made_in).runs_dir)
        known += filter(holds_run, (folder.path for folder in beside))
    return min(known, key=_written_at, default=None)


def _written_at(folder: Path) -> float:
    """Renaming a folder leaves the ctime of its files alone, so a copy's is always later."""
    with suppress(OSError):
        return (RunFolder(folder).inner / "lock").stat().st_ctime
    return float("inf")


def mounted_from(pid: int) -> tuple[Path, ...]:
    """The present paths of the bin/ folder in a process's sandbox. Only Linux tells them."""
    inside = [mount for mount in _mounts(str(pid)) if mount.at == Path(CONTROL, "bin")]
    return tuple(
        ours.at / theirs.root.relative_to(ours.root)
        for theirs in inside
        for ours in _mounts("self")
        if ours.device == theirs.device and theirs.root.is_relative_to(ours.root)
        if theirs.root.name == "bin"  # the kernel adds "//deleted" to one that is gone
    )


@dataclass(frozen=True)
class _Mount:
    device: bytes
    root: Path  # within the device's file system; it follows a rename
    at: Path


def _mounts(process: str) -> Iterable[_Mount]:
    with suppress(OSError):
        rows = map(bytes.split, Path("/proc", process, "mountinfo").read_bytes().splitlines())
        return [_Mount(row[2], _unescaped(row[3]), _unescaped(row[4])) for row in rows]
    return []


def _unescaped(field: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda x: bytes([int(x[1], 8)]), field)))
