"""The layout of a comparison's folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from orchestrator.comparison.plan.model import FORMAT, ComparisonPlan, PlannedRun
from orchestrator.errors import InputError
from orchestrator.journal.folder import COMPARISON, OUTPUT, Occupied, RunFolder, make_runs_dir
from orchestrator.support.files import remove, sync_folder, write_whole


class _Header(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class ComparisonFolder:
    """The paths in a comparison's folder, its stored plan and its lock."""

    path: Path

    @property
    def plan(self) -> Path:
        return self.path / COMPARISON

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def inner(self) -> Path:
        return RunFolder(self.path).inner

    @property
    def frozen(self) -> Path:
        """The files that every run starts from."""
        return self.inner / "frozen"

    def run(self, planned_run: PlannedRun) -> RunFolder:
        return RunFolder(self.runs / planned_run.run)

    def read(self) -> ComparisonPlan:
        """Raises InputError."""
        data = self.plan.read_bytes()
        try:
            if msgspec.json.decode(data, type=_Header).format > FORMAT:
                raise InputError(f"{self.plan} is from a newer orchestrate. Upgrade to open it.")
            return msgspec.json.decode(data, type=ComparisonPlan)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self.plan} is damaged ({error}). Restore it from a backup; "
                f"the runs in {self.runs} are untouched."
            ) from None

    def write(self, plan: ComparisonPlan) -> None:
        write_whole(self.plan, msgspec.json.format(msgspec.json.encode(plan)) + b"\n")
        sync_folder(self.path)

    def check_is_ours(self) -> None:
        if self.plan.exists() or not self.path.exists():
            return
        if not self.path.is_dir() or set(self.path.iterdir()) - {self.inner, self.path / OUTPUT}:
            raise InputError(f"{self.path} exists, and is not a comparison. Choose another --name.")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep out a second `compare`. A folder that never got a plan is removed afterwards."""
        self.check_is_ours()
        try:
            make_runs_dir(self.path.parent)
            self.path.mkdir(exist_ok=True)
            lock = RunFolder(self.path).lock()
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written ({error.strerror}). Use --runs-dir."
            ) from None
        except Occupied:
            raise Occupied(
                f"{self.path.name} is being run by another `orchestrate compare`. "
                "Wait for it, or choose another --name."
            ) from None
        try:
            yield
        finally:
            if not self.plan.exists():
                with suppress(OSError):
                    remove(self.inner)
                    remove(self.path / OUTPUT)
                    self.path.rmdir()
            os.close(lock)
