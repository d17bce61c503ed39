"""Sets up the place where a check runs, out of the agent's reach."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.crash import crash_point
from orchestrator.files import remove
from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.shell import Outcome, Shell
from orchestrator.snapshots.trees import changes, check_out, guard
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.run import Run
from orchestrator.task.check_keys import Check, Place, Score
from orchestrator.task.sandbox_keys import SandboxSpec
from orchestrator.waiting import after, in_thread

_OUTPUT_READ = 2 << 20
_SETUP_FAILED = 125  # as `docker run` and `env` say that the command was never reached


@dataclass(frozen=True)
class Stage:
    shell: Shell
    env: dict[str, str] = field(default_factory=dict)


async def graded_tree(run: Run, check: Check, tree: str) -> str:
    """The snapshot, with all that the check keeps from the agent as it was after setup."""
    start = run.state.snapshots[0].tree
    editable = check.editable if isinstance(check, Score) else ()
    return await run.with_store(lambda: guard(run.store, start, tree, editable, check.protect))


async def tampered_with(run: Run, check: Check, tree: str, graded: str) -> str | None:
    """A live check cannot put guarded files back, so it refuses to run when one has changed."""
    if check.where != "live":
        return None
    found = await run.with_store(lambda: list(changes(run.store, graded, tree)))
    changed = [path for path, was, _ in found if was and not _is_bookkeeping(path)]
    return f"{changed[0]} must stay as it was" if changed else None


def _is_bookkeeping(path: str) -> bool:
    return path.startswith(".git/") or "__pycache__/" in path


async def run_check(lane: LiveLane, name: str, check: Check, command: str, tree: str) -> Outcome:
    """Run `score.command` or `done.command`. A sandbox that dies under it gets a second try."""
    grader = lane.run.folder.given(name) if check.hidden else None
    spec = lane.run.task.sandbox.under(check.sandbox if isinstance(check, Score) else None)
    for _ in range(2):
        async with staged(lane, name, check.where, tree, grader, spec) as stage:
            await stage.shell.ready()
            crash_point("scoring")
            outcome = await _perform(lane, stage, check, command, spec)
        if outcome.ended != "lost":
            break
    return outcome


async def _perform(
    lane: LiveLane, stage: Stage, check: Check, command: str, spec: SandboxSpec
) -> Outcome:
    if isinstance(check, Score):
        if check.artifacts:
            await lane.shell.ready()
            await in_thread(stage.shell.sandbox.receive, lane.shell.sandbox, check.artifacts)
        if check.setup:
            outcome = await _run_as(lane, stage, spec.but(user=None), check.setup, check.timeout)
            if not outcome.ok:  # whatever exit_codes allows, what it printed is no score
                return replace(outcome, code=_SETUP_FAILED) if outcome.code else outcome
    return await _run_as(lane, stage, spec, command, check.timeout)


async def _run_as(
    lane: LiveLane, stage: Stage, spec: SandboxSpec, command: str, timeout: float
) -> Outcome:
    """Run in the stage's sandbox, with the user and variables of `spec`."""
    shell, plan = stage.shell, stage.shell.sandbox.plan
    if spec != (plan.spec or lane.run.task.sandbox):
        shell = shell.beside(lane.run.backend.sandbox(replace(plan, spec=spec)))
    try:
        return await shell.run(command, after(timeout), limit=_OUTPUT_READ, env=stage.env)
    finally:
        if shell is not stage.shell:
            shell.close()


@asynccontextmanager
async def staged(
    lane: LiveLane,
    name: str,
    where: Place,
    tree: str,
    grader: Path | None = None,
    spec: SandboxSpec | None = None,
) -> AsyncIterator[Stage]:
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
            yield Stage(shell)
    finally:
        if where == "copy":
            with suppress(SandboxDown):
                await in_thread(run.backend.forget, image)


async def _image_for(lane: LiveLane, where: Place, spec: SandboxSpec) -> str:
    run, agents = lane.run, lane.run.task.sandbox
    assert run.state.setup
    if where == "copy":
        return await lane.save_sandbox()
    if (spec.image, spec.build) == (agents.image, agents.build):
        return run.state.setup.base
    return await lane.persist(lambda: scorers_image(lane)) or run.state.setup.base


async def scorers_image(lane: LiveLane) -> str | None:
    """Its own, if it has one. Pinned, or an edited Dockerfile would change the grader."""
    spec, setup = lane.run.task.scorers_own, lane.run.state.setup
    if spec is None:
        return None
    if setup and setup.scorer and await lane.has_image(setup.scorer):
        return setup.scorer
    return await lane.find_image(spec)


def lent_grader(lane: LiveLane) -> Path:
    """Where a live check's hidden folder is put while it runs. It is read-only inside."""
    return lane.shell.sandbox.folder / "bin" / "grader"


@asynccontextmanager
async def _live(lane: LiveLane, grader: Path | None) -> AsyncIterator[Stage]:
    if grader is None:
        yield Stage(lane.shell)
        return
    try:
        await in_thread(shutil.copytree, grader, lent_grader(lane), dirs_exist_ok=True)
        yield Stage(lane.shell, {"GRADER": f"{lane.shell.sandbox.control}/bin/grader"})
    finally:
        remove(lent_grader(lane))
