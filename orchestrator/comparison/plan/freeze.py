"""Copies what runs start from, once, so that a repeat added next week starts from the same."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun, PlannedTask, StartPoint
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.startup.inherit import copy_inherited_files, inheritance_from, thinning_warnings
from orchestrator.startup.skills import SKILLS, copy_skills
from orchestrator.startup.workspace.copy import copy_graders, copy_workspace
from orchestrator.support.files import remove, write_whole
from orchestrator.task.schema import Task

_NOT_GRADED = (".env", ".git", ".git-credentials", "__pycache__")
_INITIAL_NOTE = "note.initial"  # frozen with an arm's own prompts


def digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:16]


def digests(folder: Path) -> dict[str, str]:
    files = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(f): digest(folder / f) for f in files if not set(f.parts) & set(_NOT_GRADED)}


def freeze(planned_task: PlannedTask, folder: ComparisonFolder) -> list[str]:
    """Copy a task's files, and record in `planned_task` what they were. Returns warnings."""
    frozen_dir = folder.frozen / planned_task.name
    task = planned_task.task()
    remove(frozen_dir)
    frozen_dir.mkdir(parents=True)
    copy_graders(task, frozen_dir)
    planned_task.prompts = {
        arm: dict(_freeze_prompts(planned_task.task(arm), frozen_dir)) for arm in planned_task.arms
    }
    for arm in planned_task.arms:
        copy_skills(planned_task.task(arm).skills, frozen_dir / SKILLS / arm)
    if planned_task.starts:
        warnings = []
        for number, start in enumerate(planned_task.starts):
            inherited = inheritance_from(RunFolder(Path(start.run)), start.snapshot)
            kept = _start_folder(frozen_dir, number, start)
            _keep(inherited, kept)
            warnings += thinning_warnings(inherited, kept)
        return warnings
    # At the depth of a run's workspace, since that is how the copy knows the runs folder.
    with tempfile.TemporaryDirectory(prefix=".new-", dir=folder.path.parent) as temporary:
        workspace = Path(temporary, "workspace")
        graders = list(task.hidden_folders.values())
        copied = copy_workspace(task.workspace, workspace, graders, task.sandbox)
        workspace.rename(frozen_dir / "workspace")
    planned_task.commit = copied.commit
    left_out = ", ".join(sorted(copied.left_out))
    return [*([f"Left out of the workspace: {left_out}."] if left_out else []), *copied.warnings]


def _freeze_prompts(task: Task, frozen_dir: Path) -> Iterator[tuple[str, str]]:
    for name, path in (*task.prompts, (_INITIAL_NOTE, task.note.initial)):
        if path:
            found = digest(path)
            shutil.copyfile(path, frozen_dir / f"{found}.j2")
            yield name, found


def _start_folder(frozen_dir: Path, number: int, start: StartPoint) -> RunFolder:
    return RunFolder(frozen_dir / "starts" / str(number) / Path(start.run).name)


def _keep(inherited: e.Inherited, kept: RunFolder) -> None:
    kept.inner.mkdir(parents=True)
    copy_inherited_files(inherited, kept)
    write_whole(kept.inner / "inherited.json", msgspec.json.encode(inherited))


def frozen_task(
    plan: ComparisonPlan, planned_run: PlannedRun, folder: ComparisonFolder, gpu: str | None
) -> Task:
    """The arm's task, pointing at the frozen files and images."""
    planned_task = plan.task_named(planned_run.task)
    frozen_dir = folder.frozen / planned_run.task
    is_branch = plan.shared_start_of(planned_run) is not None
    # A shared start has the whole budget, and is stopped part of the way by its window.
    task = plan.task_of(planned_run) if is_branch else planned_task.task(planned_run.arm)
    judge = task.judge.model and task.judge.model.kept_on_chat(plan.chat_models)
    model = task.model.kept_on_chat(plan.chat_models)
    data = task.but(model=model, judge=task.judge.but(model=judge)).dump()
    files = {"source": str(frozen_dir / "workspace"), "from_image": task.workspace.from_image}
    data["workspace"] = {} if planned_task.starts or is_branch else files
    for name in task.hidden_folders:
        data[name]["hidden"] = str(frozen_dir / name)
    for name, found in planned_task.prompts[planned_run.arm].items():
        section, key = ("note", "initial") if name == _INITIAL_NOTE else ("prompts", name)
        data[section][key] = str(frozen_dir / f"{found}.j2")
    if task.skills:
        data["skills"] = [str(frozen_dir / SKILLS / planned_run.arm)]
    if task.sandbox.capabilities.images:
        data["sandbox"] |= {"image": planned_task.image, "build": None}
    if planned_task.scorer_image:
        data["score"]["sandbox"] |= {"image": planned_task.scorer_image, "build": None}
    if gpu is not None:
        data["sandbox"]["gpus"] = [gpu]
        if task.score and task.score.sandbox and task.score.sandbox.gpus:
            data["score"]["sandbox"]["gpus"] = [gpu]
    return Task.model_validate(data)


def frozen_start(
    plan: ComparisonPlan, planned_run: PlannedRun, folder: ComparisonFolder
) -> e.Inherited | None:
    frozen_dir = folder.frozen / planned_run.task
    if shared := plan.shared_start_of(planned_run):
        kept = RunFolder(frozen_dir / "shared" / shared.run)
        if not kept.path.exists():
            _freeze_shared_start(folder.run(shared), kept)
        return _inheritance_in(kept)
    for number, start in enumerate(plan.task_named(planned_run.task).starts):
        if start.written == planned_run.start:
            return _inheritance_in(_start_folder(frozen_dir, number, start))
    return None


def _freeze_shared_start(source: RunFolder, kept: RunFolder) -> None:
    """The first arm to get here does it, so that all arms start alike if a person resumes it."""
    kept.path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".new-", dir=kept.path.parent) as temporary:
        draft = RunFolder(Path(temporary, kept.name))
        _keep(inheritance_from(source), draft)
        with suppress(OSError):  # another arm was quicker
            draft.path.rename(kept.path)


def _inheritance_in(kept: RunFolder) -> e.Inherited:
    inherited = msgspec.json.decode((kept.inner / "inherited.json").read_bytes(), type=e.Inherited)
    inherited.run = str(kept.path)  # the run itself may have moved on, or be gone
    return inherited
