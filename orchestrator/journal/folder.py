"""The layout of a run's folder, and the lock that gives it one writer."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.support.files import open_regular, try_lock

REPORT = "report.html"  # in the folder of a run, or of a comparison
OUTPUT = "output.log"  # there too: what a detached command printed
COMPARISON = "comparison.json"  # marks a comparison's folder
SETUPS = ".setups"  # what `setup` made, in the runs folder and in a comparison's .state
_LOCK_WAIT = 1.5  # outlasts a reader's probe and a `steer` on a run that is not running


class Occupied(InputError):
    """Another process is writing this run."""


@dataclass(frozen=True)
class RunFolder:
    """The paths of all that a run keeps on disk."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def comparison(self) -> Path | None:
        """The folder of the comparison that it is part of."""
        holder = self.path.parent
        in_comparison = holder.name == "runs" and (holder.parent / COMPARISON).is_file()
        return holder.parent if in_comparison else None

    @property
    def runs_dir(self) -> Path:
        """The runs folder that it is in. A comparison's runs lie two folders deeper."""
        return (self.comparison or self.path).parent

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def task(self) -> Path:
        return self.path / "task.yaml"

    @property
    def log(self) -> Path:
        return self.path / "log.jsonl"

    @property
    def output(self) -> Path:
        return self.path / OUTPUT

    @property
    def best(self) -> Path:
        return self.path / "best"

    @property
    def report(self) -> Path:
        return self.path / REPORT

    @property
    def inner(self) -> Path:
        """What only the supervisor reads."""
        return self.path / ".state"

    @property
    def snapshots(self) -> Path:
        return self.inner / "snapshots"

    @property
    def snapshots_size(self) -> Path:
        """Holds the store's size in bytes, so that `status` need not measure it."""
        return self.snapshots / "size"

    @property
    def images(self) -> Path:
        return self.inner / "viewed"

    @property
    def inbox(self) -> Path:
        return self.inner / "inbox"

    @property
    def live_output(self) -> Path:
        return self.inner / "output"

    @property
    def sandboxes(self) -> Path:
        return self.inner / "sandboxes"

    def given(self, name: str) -> Path:
        """The run's own copy of a grader or prompt, safe from edits to the original."""
        return self.inner / "given" / name

    def workspace(self, lane: int = 1) -> Path:
        return self.path / "workspace" if lane == 1 else self.path / "lanes" / str(lane)

    def note(self, number: int) -> Path:
        return self.path / "notes" / f"{number:03}.md"

    def run_id(self) -> str | None:
        """The id in the journal's first event. None if the folder holds no run that we can read."""
        try:
            with open(open_regular(self.journal, os.O_RDONLY), "rb") as file:
                found = re.search(rb'"id": ?"(\w+)"', file.readline(1024))
        except OSError:
            return None
        return found[1].decode() if found else None

    def lock(self) -> int:
        """A descriptor that holds the lock until it is closed, or its process dies."""
        self.inner.mkdir(exist_ok=True)
        descriptor = os.open(self.inner / "lock", os.O_RDWR | os.O_CREAT, 0o644)
        deadline = time.monotonic() + _LOCK_WAIT
        while not try_lock(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                os.close(descriptor)
                raise Occupied(
                    f"{self.name} is already running. "
                    f"Look with `orchestrate status {self.name}`, or end it with `stop`."
                )
            time.sleep(0.02)
        return descriptor

    def is_locked(self) -> bool:
        return _is_held(self.inner / "lock")

    @contextmanager
    def asking_to_pause(self) -> Iterator[None]:
        """The request is a lock, so that none is ever left behind to pause a later supervisor."""
        with (self.inner / "pause").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def is_asked_to_pause(self) -> bool:
        return _is_held(self.inner / "pause")


def _is_held(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            return not try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def all_runs(runs_dir: Path) -> list[RunFolder]:
    """The runs in a folder, those inside comparisons included, by name."""
    journals = [*runs_dir.glob("*/journal.jsonl"), *runs_dir.glob("*/runs/*/journal.jsonl")]
    folders = sorted(journal.parent for journal in journals)
    return [RunFolder(path) for path in folders if not path.name.startswith(".")]


def find_run(run: str | Path, runs_dir: Path) -> RunFolder:
    """A run by its folder, or by its name in the runs folder."""
    for path in (Path(os.path.expanduser(run)), runs_dir / run):
        if (path / "journal.jsonl").is_file():
            return RunFolder(path.resolve())
        if (path / COMPARISON).is_file():
            raise InputError(
                f"{run} is a comparison, not a run. Its results are in {path / REPORT}; "
                "`pause` pauses it, and the same `orchestrate compare` command resumes it. "
                f"Name one of its runs as {run}/runs/ARM-1."
            )
    names = [folder.name for folder in all_runs(runs_dir) if folder.path.parent == runs_dir]
    hint = f"It has: {', '.join(names[-8:])}." if names else "It has none; is --runs-dir right?"
    raise InputError(f"There is no run {str(run)!r}, here or in {runs_dir}. {hint}")


def make_runs_dir(runs_dir: Path) -> None:
    """A new one is hidden from git, since it often lies in the user's repository."""
    if not runs_dir.is_dir():
        runs_dir.mkdir(parents=True, exist_ok=True)
        (runs_dir / ".gitignore").write_text("*\n")
