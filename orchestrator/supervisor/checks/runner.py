"""Sets up the place where a check runs, out of the agent's reach."""

import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.mounted.shell import ExecResult, Shell
from orchestrator.snapshots.trees import changes, check_out, guard
from orchestrator.supervisor.checks.score_files import RunCommand, ScorerResult, run_and_collect
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.aio import after, in_thread
from orchestrator.support.failpoints import crash_point
from orchestrator.support.files import remove
from orchestrator.task.sections.checks import Check, Done, Place, Score
from orchestrator.task.sections.sandbox import SandboxSpec

_OUTPUT_READ = 2 << 20
_SETUP_FAILED = 125  # as `docker run` and `env` say that the command was never reached


@dataclass(frozen=True)
class CheckSandbox:
    """The shell in which a check runs, and the variables that it needs there."""

    shell: Shell
    env: dict[str, str] = field(default_factory=dict)


async def graded_tree(run: RunContext, check: Check, tree: str) -> str:
    """The snapshot, with all that the check keeps from the agent as it was after setup."""
    start = run.state.snapshots[0].tree
    return await run.with_store(
        lambda: guard(run.store, start, tree, check.editable, check.protect)
    )


async def tampered_with(run: RunContext, check: Check, tree: str, graded: str) -> str | None:
    """A live check cannot put guarded files back, so it refuses to run when one has changed."""
    if check.where != "live":
        return None
    found = await run.with_store(lambda: list(changes(run.store, graded, tree)))
    results = check.file if isinstance(check, Score) else ()
    for path, was, _ in found:
        if _is_bookkeeping(path) or path in results:
            continue
        if was:
            return f"{path} must stay as it was"
        if isinstance(check, Done) and check.editable:  # a new conftest.py can switch tests off
            return f"{path} must be removed, since only {', '.join(check.editable)} may change"
    return None


def _is_bookkeeping(path: str) -> bool:
    return path.startswith(".git/") or "__pycache__/" in path or ".pytest_cache/" in path


async def run_check(lane: Lane, name: str, check: Check, command: str, tree: str) -> ExecResult:
    """Run a command that has no files to collect, such as `done.command`."""
    return (await _run_staged(lane, name, check, command, tree)).outcome


async def run_scorer(lane: Lane, score: Score, tree: str) -> ScorerResult:
    return await _run_staged(lane, "score", score, score.command, tree)


async def _run_staged(lane: Lane, name: str, check: Check, command: str, tree: str) -> ScorerResult:
    """A sandbox that dies under the command gets a second try."""
    grader = lane.run.folder.given(name) if check.hidden else None
    spec = lane.run.task.sandbox.under(check.sandbox if isinstance(check, Score) else None)
    for _ in range(2):
        async with staged(lane, name, check.where, tree, grader, spec) as stage:
            await stage.shell.ready()
            crash_point("scoring")
            result = await _perform(lane, stage, check, command, spec)
        if result.outcome.ended != "lost":
            break
    return result


async def _perform(
    lane: Lane, stage: CheckSandbox, check: Check, command: str, spec: SandboxSpec
) -> ScorerResult:
    if isinstance(check, Score):
        if check.artifacts:
            await lane.shell.ready()
            await in_thread(stage.shell.sandbox.receive, lane.shell.sandbox, check.artifacts)
        if check.setup:
            with _commands_as(lane, stage, spec.but(user=None), check.timeout) as run:
                outcome = await run(check.setup, _OUTPUT_READ)
            if not outcome.ok:  # whatever exit_codes allows, what it printed is no score
                return ScorerResult(
                    replace(outcome, code=_SETUP_FAILED) if outcome.code else outcome
                )
    with _commands_as(lane, stage, spec, check.timeout) as run:
        if isinstance(check, Score):
            return await run_and_collect(run, check, _OUTPUT_READ)
        return ScorerResult(await run(command, _OUTPUT_READ))


@contextmanager
def _commands_as(
    lane: Lane, stage: CheckSandbox, spec: SandboxSpec, timeout: float
) -> Iterator[RunCommand]:
    """Runs commands in the stage's sandbox, with the user and variables of `spec`."""
    shell = stage.shell
    plan = shell.sandbox.plan
    if spec != (plan.spec or lane.run.task.sandbox):
        shell = shell.beside(lane.run.backend.sandbox(replace(plan, spec=spec)))
    try:
        yield lambda command, limit: shell.run(command, after(timeout), limit=limit, env=stage.env)
    finally:
        if shell is not stage.shell:
            shell.close()


@asynccontextmanager
async def staged(
    lane: Lane,
    name: str,
    where: Place,
    tree: str,
    grader: Path | None = None,
    spec: SandboxSpec | None = None,
) -> AsyncIterator[CheckSandbox]:
    run = lane.run
    if where == "live":
        async with _live(lane, grader) as stage:
            yield stage
        return
    spec = spec or run.task.sandbox
    image = await _image_for(lane, where, spec)
    plan = lane.scratch(name, image, spec.network)
    plan = replace(plan, grader=grader, spec=spec, bare=where == "separate")
    try:
        async with lane.throwaway(plan) as shell:
            if not plan.bare:
                await run.with_store(lambda: check_out(run.store, tree, plan.workspace))
            yield CheckSandbox(shell)
    finally:
        if where == "copy":
            with suppress(SandboxDown):
                await in_thread(run.backend.forget, image)


async def _image_for(lane: Lane, where: Place, spec: SandboxSpec) -> str:
    run = lane.run
    agents = lane.run.task.sandbox
    assert run.state.setup
    if where == "copy":
        return await lane.save_sandbox()
    if (spec.image, spec.build) == (agents.image, agents.build):
        return run.state.setup.base
    return await lane.persist(lambda: scorers_image(lane)) or run.state.setup.base


async def scorers_image(lane: Lane) -> str | None:
    """Its own, if it has one. Pinned, or an edited Dockerfile would change the grader."""
    spec = lane.run.task.scorers_own
    setup = lane.run.state.setup
    if spec is None:
        return None
    if setup and setup.scorer and await lane.has_image(setup.scorer):
        return setup.scorer
    return await lane.find_image(spec)


def lent_grader(lane: Lane) -> Path:
    """Where a live check's hidden folder is put while it runs. It is read-only inside."""
    return lane.shell.sandbox.folder / "bin" / "grader"


@asynccontextmanager
async def _live(lane: Lane, grader: Path | None) -> AsyncIterator[CheckSandbox]:
    if grader is None:
        yield CheckSandbox(lane.shell)
        return
    try:
        await in_thread(shutil.copytree, grader, lent_grader(lane), dirs_exist_ok=True)
        yield CheckSandbox(lane.shell, {"GRADER": f"{lane.shell.sandbox.control}/bin/grader"})
    finally:
        remove(lent_grader(lane))
