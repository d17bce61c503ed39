"""Writes the pages to disk, each whole or not at all."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.report.data import index_cache
from orchestrator.report.data.history import History
from orchestrator.report.pages.index import index_page
from orchestrator.report.pages.run import run_page
from orchestrator.support.files import write_whole

_INDEX = "index.html"
_OURS = b'<meta name="generator" content="orchestrate">'


def publish(folder: RunFolder) -> None:
    write_report(folder)
    write_index(folder.runs_dir)


def write_report(folder: RunFolder) -> Path:
    """Raises InputError if the journal is damaged."""
    index = os.path.relpath(folder.runs_dir / _INDEX, folder.path)
    with _locked(folder.path):
        history = History(folder)
        write_whole(folder.report, run_page(folder, history, index, index_cache.Listing()))
        index_cache.save(folder, history.state, history.status, history.bytes_read)
    return folder.report


def write_index(runs_dir: Path) -> Path:
    """Raises InputError if an index.html that we did not write is in the way."""
    path = runs_dir / _INDEX
    with _locked(runs_dir):
        with suppress(FileNotFoundError), path.open("rb") as file:
            if _OURS not in file.read(1000):
                raise InputError(
                    f"{path} was not written by orchestrate, so it is left as it is. "
                    "Move it to have an index of the runs."
                )
        write_whole(path, index_page(runs_dir, index_cache.Listing()))
    return path


def bytes_to_read(folder: RunFolder) -> int:
    """The size of the journals that `publish` would have to read."""
    stale = {run for run in all_runs(folder.runs_dir) if not index_cache.cached(run)}
    return sum(run.journal.stat().st_size for run in stale | {folder})


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    """Keeps a slow writer from putting an older page over a newer one."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
