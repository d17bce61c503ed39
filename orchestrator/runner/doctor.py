"""Tries each thing that a run depends on, and says what to do about those that fail."""

import asyncio
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from orchestrator import models, sandbox
from orchestrator.errors import InputError, OrchestrateError
from orchestrator.journal.folder import make_runs_dir
from orchestrator.messages import Prompt
from orchestrator.models.base import ModelRequest, Progress
from orchestrator.models.endpoint import ENDPOINT_KINDS
from orchestrator.sandbox.base import Backend, RunIdentity, SandboxConfig
from orchestrator.settings import Settings, environment
from orchestrator.startup import preflight
from orchestrator.support.templates import Templates
from orchestrator.support.units import rough_count
from orchestrator.task.load.loader import amend
from orchestrator.task.schema import Task
from orchestrator.task.sections.sandbox import SandboxSpec

_TOOLS = ("setsid", "bash", "git", "python3")


@dataclass(frozen=True)
class DoctorResult:
    """One check: what was tried, whether it worked, and what to tell the user."""

    subject: str
    ok: bool
    text: str


def examine(
    task: Task | None, sets: Sequence[str], settings: Settings, tell: Callable[[str], None]
) -> Iterator[DoctorResult]:
    """With no task, `sets` can still choose the sandbox."""
    spec = (task or amend(_any_task(settings), sets)).sandbox
    yield _attempt("git", _git)
    yield _attempt("runs folder", partial(_disk, settings.runs_dir))
    yield _attempt(spec.kind, partial(_sandbox, spec, settings.runs_dir, tell))
    if task is None:
        usual = dict.fromkeys(kind.key_variables[0] for kind in ENDPOINT_KINDS.values())
        keys = [name for name in usual if name in environment()]
        found = (
            f"{' and '.join(keys)} set" if keys else "none is set, which only a rehearsal allows"
        )
        yield DoctorResult("key", True, f"{found}. To test a model: orchestrate doctor task.yaml")
        return
    yield _attempt("task", partial(_task, task))
    yield _attempt("model", lambda: asyncio.run(_model(task)))


def _any_task(settings: Settings) -> Task:
    keys = {"name": "doctor", "goal": "None.", "model": {"name": "none"}, "budget": {"steps": 1}}
    return Task.model_validate(keys | {"sandbox": {"kind": settings.sandbox}})


def _attempt(subject: str, check: Callable[[], str]) -> DoctorResult:
    try:
        return DoctorResult(subject, True, check())
    except (OrchestrateError, OSError) as error:
        return DoctorResult(subject, False, str(error))


def _git() -> str:
    if path := shutil.which("git"):
        return path
    raise InputError("git is not installed, so workspaces get no first commit. Install it.")


def _disk(runs_dir: Path) -> str:
    make_runs_dir(runs_dir)
    with tempfile.TemporaryFile(dir=runs_dir):
        return f"{runs_dir}, with {shutil.disk_usage(runs_dir).free / 2**30:.0f} GiB free"


def _task(task: Task) -> str:
    preflight.check_task(task)
    return " ".join(["valid.", *preflight.warnings(task)])


def _sandbox(spec: SandboxSpec, runs_dir: Path, tell: Callable[[str], None]) -> str:
    with tempfile.TemporaryDirectory(prefix=".doctor-", dir=runs_dir) as scratch:
        folder = Path(scratch)
        owner = RunIdentity(uuid.uuid4().hex[:8], folder, folder / "sandboxes", (runs_dir,))
        backend = sandbox.backend(spec, owner)
        plan = SandboxConfig("doctor", backend.image(tell), folder / "workspace", network=False)
        return asyncio.run(_try_a_command(backend, plan))


async def _try_a_command(backend: Backend, plan: SandboxConfig) -> str:
    shell = backend.sandbox(plan)
    try:
        outcome = await shell.run("; ".join(f"command -v {t} >&- || echo {t}" for t in _TOOLS))
    finally:
        await shell.remove()
    if not outcome.ok:
        raise InputError(f"A command could not run. The image needs sh and setsid. {outcome.text}")
    lacks = f"; it lacks {', '.join(outcome.text.split())}" if outcome.text.strip() else ""
    return f"a command ran in the sandbox{lacks}"


async def _model(task: Task) -> str:
    """One tiny request: nothing free shows that the account has credit."""
    preflight.check_keys(task)
    if preflight.does_without_key(task):
        return f"{task.agent.login} is set. Only {task.agent.label} itself can try it"
    messages = [Prompt(Templates({}).render("doctor/request"))]
    request = ModelRequest(Templates({}).render("doctor/system"), (), messages, 32)
    model = models.connect(task.model, long_pauses=False)
    try:
        window = (await model.limits()).context_window
        await model.complete(request, Progress())
    finally:
        await model.close()
    known = f"its window is {rough_count(window)} tokens" if window else "its window is unknown"
    priced = "known" if preflight.prices(task, task.model) else "unknown"
    return f"{task.model.name} answered; {known}, and its price is {priced}"
