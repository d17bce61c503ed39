"""Warns when the disk is nearly full, and when snapshots have reached their cap."""

import shlex
import shutil
from contextlib import suppress

from orchestrator.journal import events as e
from orchestrator.supervisor.context import RunContext
from orchestrator.support.units import format_size, rough_size

_ENOUGH = 2 << 30  # bytes; or a tenth of a disk that is small
_COPIES = 3  # of a changed file: in the store, for the scorer, and in best/


class DiskWatch:
    """Gives each warning once. That of free space is repeated whenever half of it has gone."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._free_when_warned = float("inf")
        self._said: set[str] = set()

    def check(self) -> None:
        with suppress(FileNotFoundError):
            self._check_free_space()
        retention = self._run.snapshots.retention
        if not (cap := self._run.state.task.snapshots.max_size):
            return
        if retention.thinned_files:
            self._warn_once(
                f"The snapshots have reached snapshots.max_size, which is {format_size(cap)}, so "
                "the oldest lose their largest files. The start, the best and the latest stay "
                "whole."
            )
        if retention.is_too_large:
            self._warn_once(
                "The start, the best and the latest snapshot are always kept whole, and together "
                f"they take more than snapshots.max_size, which is {format_size(cap)}. Raise it, "
                "or list large files that the scorer does not need in snapshots.exclude."
            )

    def _check_free_space(self) -> None:
        folder = self._run.journal.folder
        disk = shutil.disk_usage(folder.path)
        needed = max(min(_ENOUGH, disk.total // 10), _COPIES * self._run.snapshots.largest_growth)
        if disk.free < min(needed, self._free_when_warned / 2):
            self._free_when_warned = disk.free
            self._warn(
                f"The disk has only {rough_size(disk.free)} free, and the run stops when it is "
                f"full. Its snapshots take {rough_size(self._run.snapshots.retention.size)}. Free "
                "some space: `orchestrate clean --snapshots --runs-dir "
                f"{shlex.quote(str(folder.runs_dir))}` thins those of runs that are not running."
            )

    def _warn_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._warn(text)

    def _warn(self, text: str) -> None:
        self._run.journal.append(e.Warned(text))
