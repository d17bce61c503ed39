"""Exports a run in the forms that were asked for: all of them, or none."""

import os
import shlex
import tempfile
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.export.atif import write_trajectories
from orchestrator.export.csv import write_tables
from orchestrator.export.files import write_folder
from orchestrator.export.git.branch import write_branch
from orchestrator.export.git.patch import write_patch
from orchestrator.export.select import choose
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import LATEST, normal_name
from orchestrator.journal.reader import replay
from orchestrator.support.files import remove


@dataclass(frozen=True)
class ExportRequest:
    """Which forms of export were asked for, and where each is to go."""

    latest: bool = False
    folder: Path | None = None
    patch: Path | None = None
    branch: str | None = None
    repo: Path | None = None
    csv: Path | None = None
    atif: Path | None = None
    point: str | None = None  # as written after the run's name and an @

    @property
    def has_work(self) -> bool:
        return bool(self.folder or self.patch) or self.branch is not None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.folder, self.patch, self.csv, self.atif) if path]


@dataclass
class ExportResult:
    """What to tell the user after an export."""

    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def export_run(run: RunFolder, wanted: ExportRequest) -> ExportResult:
    """Only reads the run, so it may be running. Raises InputError."""
    _check(run, wanted)
    done = ExportResult()
    drafts = dict[Path, Path]()
    with ExitStack() as stack:
        for path in wanted.paths:
            drafts[path] = _draft_beside(path)
            stack.callback(remove, drafts[path])
        if wanted.csv:
            write_tables(run, drafts[wanted.csv])
            done.lines.append(f"Wrote attempts.csv and steps.csv in {wanted.csv}.")
        if wanted.atif:
            write_trajectories(run, drafts[wanted.atif])
            done.lines.append(f"Wrote a trajectory for each instance in {wanted.atif}.")
        if wanted.has_work:
            temporary = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="orchestrate-export-")
            )
            _export_work(run, wanted, drafts, Path(temporary).resolve(), done)
        for path, draft in drafts.items():
            draft.rename(path.resolve())
    return done


def _export_work(
    run: RunFolder,
    wanted: ExportRequest,
    drafts: dict[Path, Path],
    temporary: Path,
    done: ExportResult,
) -> None:
    work = choose(run, replay(run.journal), LATEST if wanted.latest else wanted.point, temporary)
    warnings = [*work.warnings]
    done.lines.insert(0, f"{work.label}.")
    if wanted.folder:
        write_folder(work.store, work.tree, drafts[wanted.folder])
        done.lines.append(f"Wrote the files in {wanted.folder}.")
    if wanted.patch:
        warnings += write_patch(work, drafts[wanted.patch], temporary / "patch")
        command = f"git apply {shlex.quote(str(wanted.patch.resolve()))}"
        done.lines.append(f"Wrote {wanted.patch}. In your source folder, run: {command}")
    if wanted.branch is not None:  # last, since it has no draft
        user_repo, more = write_branch(work, wanted.branch, wanted.repo, temporary / "branch")
        warnings += more
        onto = f", on top of {user_repo.base[:12]}" if user_repo.base else ""
        done.lines.append(f"Made the branch {wanted.branch} in {user_repo.git.folder}{onto}.")
    done.warnings = list(dict.fromkeys(warnings))


def _check(run: RunFolder, wanted: ExportRequest) -> None:
    if not (wanted.has_work or wanted.paths):
        raise InputError("Say what to export: --folder, --patch, --branch, --csv or --atif.")
    if wanted.latest and not wanted.has_work:
        raise InputError("--latest chooses the work for --folder, --patch or --branch. Add one.")
    if wanted.point is not None and not wanted.has_work:
        raise InputError("A point chooses the work for --folder, --patch or --branch. Add one.")
    if wanted.point is not None and wanted.latest and normal_name(wanted.point) != LATEST:
        raise InputError("--latest and the point after the @ each choose the work. Keep one.")
    if wanted.repo and wanted.branch is None:
        raise InputError("--repo says where --branch goes. Add --branch NAME.")
    if wanted.repo and wanted.repo.resolve().is_relative_to(run.path):
        raise InputError(f"{wanted.repo} is inside the run. Give --repo a repository of your own.")
    resolved = [path.resolve() for path in wanted.paths]
    own = run.workspace(), run.workspace(2).parent, run.best, run.inner
    for path, real in zip(wanted.paths, resolved, strict=True):
        is_vacant = path != wanted.patch and real.is_dir() and not any(real.iterdir())
        if os.path.lexists(path) and not (is_vacant and real != Path.cwd()):
            raise InputError(f"{path} already exists, and export replaces nothing. Name a new one.")
        if sum(other.is_relative_to(real) for other in resolved) > 1:
            raise InputError(f"Two exports would share {path}. Give each a place of its own.")
        if any(map(real.is_relative_to, own)):
            raise InputError(f"{path} is among the run's own files. Name a place outside them.")


def _draft_beside(path: Path) -> Path:
    parent = path.resolve().parent
    draft = parent / f".export-{uuid.uuid4().hex}"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Name another.") from None
    draft.unlink()
    return draft
