"""Copies what runs start from, once, so that a repeat added next week starts from the same."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun, PlannedTask, StartPoint
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.startup.inherit import copy_snapshots, inheritance_from
from orchestrator.startup.workspace.copy import copy_graders, copy_workspace
from orchestrator.support.files import remove, write_whole
from orchestrator.task.schema import Task

_NOT_GRADED = (".env", ".git", ".git-credentials", "__pycache__")


def digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:16]


def digests(folder: Path) -> dict[str, str]:
    files = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(f): digest(folder / f) for f in files if not set(f.parts) & set(_NOT_GRADED)}


def freeze(subject: PlannedTask, folder: ComparisonFolder) -> list[str]:
    """Copy a task's files, and record in `subject` what they were. Returns warnings."""
    home = folder.frozen / subject.name
    task = subject.task()
    remove(home)
    home.mkdir(parents=True)
    copy_graders(task, home)
    subject.prompts = {arm: dict(_freeze_prompts(subject.task(arm), home)) for arm in subject.arms}
    for number, start in enumerate(subject.starts):
        _freeze_start(start, _start_folder(home, number, start))
    if subject.starts:
        return []
    # At the depth of a run's workspace, since that is how the copy knows the runs folder.
    with tempfile.TemporaryDirectory(prefix=".new-", dir=folder.path.parent) as scratch:
        workspace = Path(scratch, "workspace")
        graders = list(task.hidden_folders.values())
        copied = copy_workspace(task.workspace, workspace, graders, task.sandbox)
        workspace.rename(home / "workspace")
    subject.commit = copied.commit
    left_out = ", ".join(sorted(copied.left_out))
    return [*([f"Left out of the workspace: {left_out}."] if left_out else []), *copied.warnings]


def _freeze_prompts(task: Task, home: Path) -> Iterator[tuple[str, str]]:
    for name, path in task.prompts:
        if path:
            found = digest(path)
            shutil.copyfile(path, home / f"{found}.j2")
            yield name, found


def _start_folder(home: Path, number: int, start: StartPoint) -> RunFolder:
    return RunFolder(home / "starts" / str(number) / Path(start.run).name)


def _freeze_start(start: StartPoint, kept: RunFolder) -> None:
    inherited = inheritance_from(RunFolder(Path(start.run)), start.snapshot)
    kept.inner.mkdir(parents=True)
    copy_snapshots(inherited, kept)
    write_whole(kept.inner / "inherited.json", msgspec.json.encode(inherited))


def frozen_task(
    plan: ComparisonPlan, slot: PlannedRun, folder: ComparisonFolder, gpu: str | None
) -> Task:
    """The arm's task, pointing at the frozen files and images."""
    subject = plan.subject(slot.task)
    home = folder.frozen / slot.task
    task = subject.task(slot.arm)
    data = task.dump()
    files = {"source": str(home / "workspace"), "from_image": task.workspace.from_image}
    data["workspace"] = {} if subject.starts else files
    for name in task.hidden_folders:
        data[name]["hidden"] = str(home / name)
    for name, found in subject.prompts[slot.arm].items():
        data["prompts"][name] = str(home / f"{found}.j2")
    if task.sandbox.kind == "docker":
        data["sandbox"] |= {"image": subject.image, "build": None}
    if subject.scorer_image:
        data["score"]["sandbox"] |= {"image": subject.scorer_image, "build": None}
    if gpu is not None:
        data["sandbox"]["gpus"] = [gpu]
        if task.score and task.score.sandbox and task.score.sandbox.gpus:
            data["score"]["sandbox"]["gpus"] = [gpu]
    return Task.model_validate(data)


def frozen_start(
    plan: ComparisonPlan, slot: PlannedRun, folder: ComparisonFolder
) -> e.Inherited | None:
    for number, start in enumerate(plan.subject(slot.task).starts):
        if start.written == slot.start:
            kept = _start_folder(folder.frozen / slot.task, number, start)
            stored = (kept.inner / "inherited.json").read_bytes()
            inherited = msgspec.json.decode(stored, type=e.Inherited)
            inherited.run = str(kept.path)  # the run itself may have moved on, or be gone
            return inherited
    return None
