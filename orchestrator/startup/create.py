"""Creates a run's folder. Running it is the same as resuming it."""

import itertools
import os
import shutil
import time
import uuid
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orchestrator import models, sandbox
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder, make_runs_dir
from orchestrator.journal.reader import replay
from orchestrator.journal.redaction import Redactor, secrets_of
from orchestrator.journal.writer import first_lines
from orchestrator.sandbox.base import RunIdentity
from orchestrator.startup import preflight
from orchestrator.startup.inherit import copy_inherited_files
from orchestrator.startup.initial_note import read_initial_note
from orchestrator.startup.rehearsal import as_rehearsal
from orchestrator.startup.skills import SKILLS, copy_skills
from orchestrator.startup.workspace.copy import copy_graders
from orchestrator.support.files import remove, sync_folder, write_whole
from orchestrator.task.load.loader import to_yaml
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import Name

VERSION = version("memento-orchestrator")
_ABANDONED = 60  # seconds, which is far more than a draft goes unlocked after it is made


def create_run(
    task: Task,
    runs_dir: Path,
    name: str | None = None,
    rehearse: bool = False,
    inherited: e.Inherited | None = None,
    equal_terms: bool = False,
) -> RunFolder:
    """Raises InputError, and then leaves nothing behind."""
    preflight.check_task(task)
    preflight.check_inheritance(task, inherited.conversation if inherited else None)
    initial_note = read_initial_note(task)
    if rehearse:
        task = as_rehearsal(task)
    preflight.check_keys(task, rehearse)
    on_chat = () if rehearse else models.chat_models(task.models)
    sandbox.backend(task.sandbox, RunIdentity("", runs_dir, runs_dir))
    try:
        make_runs_dir(runs_dir)
        draft = RunFolder(runs_dir / f".new-{uuid.uuid4().hex}")
        draft.path.mkdir()
        lock = draft.lock()
    except OSError as error:
        raise InputError(
            f"{runs_dir} cannot be written ({error.strerror}). Use --runs-dir."
        ) from None
    try:
        _remove_abandoned_drafts(runs_dir)
        _copy_given(task, draft)
        if inherited:
            inherited = copy_inherited_files(inherited, draft)
        write_whole(draft.task, to_yaml(task).encode())
        usual = f"{task.name}-rehearsal" if rehearse else task.name
        numbered = (usual if n == 1 else f"{usual}-{n}" for n in itertools.count(1))
        for candidate in [checked_name(name)] if name is not None else numbered:
            created = e.RunCreated(
                e.FORMAT, VERSION, uuid.uuid4().hex[:8], candidate, rehearse, task.dump(), on_chat
            )
            created.equal_terms = equal_terms
            created.initial_note = initial_note
            lines = first_lines(created, inherited) if inherited else first_lines(created)
            path = runs_dir / candidate
            is_parent = inherited and path.resolve() == Path(inherited.run)
            if not is_parent and _claim(draft, Redactor(secrets_of(task)).redact_json(lines), path):
                return RunFolder(path.resolve())
        raise InputError(
            f"{runs_dir / str(name)} already exists. Choose another --name, "
            f"or carry on with `orchestrate resume {name}`."
        )
    finally:
        remove(draft.path)
        os.close(lock)


def _remove_abandoned_drafts(runs_dir: Path) -> None:
    """One that a killed command left may hold the last links to a deleted parent's files."""
    for lock in runs_dir.glob(".new-*/.state/lock"):
        draft = RunFolder(lock.parent.parent)
        with suppress(OSError):  # its maker has just moved it, or it is another user's
            if time.time() - lock.stat().st_mtime > _ABANDONED and not draft.is_locked():
                remove(draft.path)


def checked_name(name: str) -> str:
    try:
        return str(TypeAdapter(Name).validate_python(name))
    except ValidationError as error:
        raise InputError(
            f"--name: {error.errors()[0]['msg'].removeprefix('Value error, ')}."
        ) from None


def _copy_given(task: Task, folder: RunFolder) -> None:
    folder.given("").mkdir(parents=True)
    for name, path in task.prompts:
        if path:
            shutil.copyfile(path, folder.given(f"{name}.j2"))
    copy_graders(task, folder.given(""))
    copy_skills(task.skills, folder.given(SKILLS))


def _claim(draft: RunFolder, lines: bytes, path: Path) -> bool:
    """Move the finished draft into place, unless the name is taken."""
    if _is_false_start(RunFolder(path)):
        remove(path)
    if path.exists():
        return False
    write_whole(draft.journal, lines)
    sync_folder(draft.path)
    try:
        draft.path.rename(path)
    except OSError:  # another process was quicker
        return False
    sync_folder(path.parent)
    return True


def _is_false_start(folder: RunFolder) -> bool:
    try:
        is_short = folder.journal.stat().st_size <= 200_000
        return is_short and not folder.is_locked() and replay(folder.journal).failed_before_spending
    except (OSError, InputError):
        return False
