"""Tries each thing that a run depends on, and says what to do about those that fail."""

import os
import shlex
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from orchestrator import sandbox
from orchestrator.errors import InputError, OrchestrateError
from orchestrator.journal.folder import make_runs_dir
from orchestrator.models.endpoint import ENDPOINT_KINDS
from orchestrator.runner.doctor.predict import predict_run
from orchestrator.runner.doctor.result import DoctorResult
from orchestrator.sandbox.base import RunIdentity, SandboxConfig
from orchestrator.settings import Settings, environment
from orchestrator.startup import preflight
from orchestrator.startup.secrets import check_secrets
from orchestrator.support.aio import in_thread, run_interruptibly
from orchestrator.task.load.loader import amend
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import split_mount

_TOOLS = ("setsid", "bash", "git", "python3")


def examine(
    task: Task | None, sets: Sequence[str], settings: Settings, tell: Callable[[str], None]
) -> Iterator[DoctorResult]:
    """With no task, `sets` can still choose the sandbox."""
    runs_dir = settings.runs_dir
    chosen = task or amend(_any_task(settings), sets)
    yield _check("git", _git)
    with _removed_if_new(runs_dir):
        yield _check("runs folder", partial(_disk, runs_dir))
        engine = _check(
            chosen.sandbox.kind, lambda: run_interruptibly(_sandbox(chosen, runs_dir, tell))
        )
        yield engine
        if task is None:
            yield _keys()
            return
        valid = _check("task", partial(_task, task))
        yield valid
        if valid.level == "ok" and any(task.secret_names.values()):
            yield (secrets := _check("secrets", partial(_secrets, task)))
            if secrets.level != "ok":
                return
        if valid.level == "ok":
            yield from (DoctorResult("warn", "task", text) for text in preflight.warnings(task))
        try:
            preflight.check_keys(task)
            if engine.level == valid.level == "ok":
                yield from predict_run(task, runs_dir, tell)
            else:
                yield DoctorResult("note", "model", "not tried. Fix what failed above first.")
        except (OrchestrateError, OSError) as error:
            yield DoctorResult("FAIL", "model", str(error))


@contextmanager
def _removed_if_new(runs_dir: Path) -> Iterator[None]:
    is_new = not os.path.lexists(runs_dir)
    try:
        yield
    finally:
        with suppress(OSError):
            if is_new and os.listdir(runs_dir) == [".gitignore"]:  # no run has begun meanwhile
                (runs_dir / ".gitignore").unlink()
                runs_dir.rmdir()


def _secrets(task: Task) -> str:
    check_secrets(task)
    return "all are set."


def _any_task(settings: Settings) -> Task:
    keys = {"name": "doctor", "goal": "None.", "model": {"name": "none"}, "budget": {"steps": 1}}
    return Task.model_validate(keys | {"sandbox": {"kind": settings.sandbox}})


def _check(subject: str, check: Callable[[], str]) -> DoctorResult:
    try:
        return DoctorResult("ok", subject, check())
    except (OrchestrateError, OSError) as error:
        return DoctorResult("FAIL", subject, str(error))


def _git() -> str:
    if path := shutil.which("git"):
        return path
    raise InputError("git is not installed, so workspaces get no first commit. Install it.")


def _disk(runs_dir: Path) -> str:
    make_runs_dir(runs_dir)
    with tempfile.TemporaryFile(dir=runs_dir):
        return f"{runs_dir}, with {shutil.disk_usage(runs_dir).free / 2**30:.0f} GiB free"


def _keys() -> DoctorResult:
    usual = dict.fromkeys(kind.key_variables[0] for kind in ENDPOINT_KINDS.values())
    keys = [name for name in usual if name in environment()]
    found = f"{' and '.join(keys)} set" if keys else "none is set, so only a rehearsal can run"
    return DoctorResult("ok", "key", f"{found}. To test a model: orchestrate doctor task.yaml")


def _task(task: Task) -> str:
    preflight.check_task(task)
    return "valid"


async def _sandbox(task: Task, runs_dir: Path, tell: Callable[[str], None]) -> str:
    with tempfile.TemporaryDirectory(prefix=".doctor-", dir=runs_dir) as scratch:
        folder = Path(scratch)
        secret = (runs_dir, *task.private_folders)
        owner = RunIdentity(uuid.uuid4().hex[:8], folder, folder / "sandboxes", secret)
        backend = sandbox.backend(task.sandbox, owner)
        image = await in_thread(backend.image, tell)
        shell = backend.sandbox(SandboxConfig("doctor", image, folder / "workspace", network=False))
        targets = [split_mount(mount)[1] for mount in task.sandbox.mounts]
        try:
            outcome = await shell.run("; ".join(f"command -v {t} >&- || echo {t}" for t in _TOOLS))
            shut = [x for x in targets if not (await shell.run(f"test -r {shlex.quote(x)}")).ok]
        finally:
            await shell.destroy()
    if not outcome.ok:
        raise InputError(f"A command could not run. The image needs sh and setsid. {outcome.text}")
    if shut:
        raise InputError(
            f"The sandbox may not read the mount at {shut[0]}. Check its source's permissions. "
            "Under SELinux, label that with `chcon -R -t container_file_t SOURCE`."
        )
    engine = await in_thread(backend.describe)
    where = f", on {engine}" if engine else ""
    lacks = f"; it lacks {', '.join(outcome.text.split())}" if outcome.text.strip() else ""
    return f"a command ran in the sandbox{where}{lacks}"
