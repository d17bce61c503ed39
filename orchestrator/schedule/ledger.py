"""Which start a task had last. Schedulers that share a runs folder share this, and its lock."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from orchestrator.errors import InputError
from orchestrator.journal.folder import make_runs_dir
from orchestrator.schedule.timetable import Timetable, Window
from orchestrator.support.files import sync_folder, try_lock, write_whole

_FOLDER = ".schedule"


class LedgerEntry(msgspec.Struct, frozen=True):
    """A task's latest scheduled start."""

    due: datetime
    ended: datetime | None = None  # None while it runs, and after an interruption or a crash
    format: Literal[1] = 1


class Ledger:
    """The file that records a task's latest scheduled start, and the lock on it."""

    def __init__(self, runs_dir: Path, name: str) -> None:
        self._file = runs_dir / _FOLDER / f"{name}.json"

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Whether this scheduler may start the task. The claim ends with its process, at latest."""
        make_runs_dir(self._file.parent.parent)
        self._file.parent.mkdir(exist_ok=True)
        with self._file.with_suffix(".lock").open("ab") as file:
            yield try_lock(file.fileno(), fcntl.LOCK_EX)

    def last(self) -> LedgerEntry | None:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=LedgerEntry)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self._file} is damaged, or from a newer orchestrate ({error}). Upgrade, or "
                "delete it: it only says which start was the last."
            ) from None

    def write(self, start: LedgerEntry) -> None:
        write_whole(self._file, msgspec.json.encode(start))
        sync_folder(self._file.parent)


def output_log(runs_dir: Path, name: str) -> Path:
    """Where a detached scheduler prints, by the name of its first task. Makes its folder."""
    make_runs_dir(runs_dir)
    (runs_dir / _FOLDER).mkdir(exist_ok=True)
    return runs_dir.resolve() / _FOLDER / f"{name}.log"


def pending_window(timetable: Timetable, last: LedgerEntry | None, now: datetime) -> Window | None:
    """The latest window, unless it has had its run or opened while an earlier one was running."""
    window = timetable.latest(now)
    if window and last and (window.due <= last.due or window.due < (last.ended or last.due)):
        return None
    return window


def unfinished(timetable: Timetable, last: LedgerEntry | None, now: datetime) -> Window | None:
    """The window whose run was interrupted, if there is still time to go on with it."""
    window = timetable.window(last.due) if last and not last.ended else None
    return None if window and window.has_closed(now) else window
