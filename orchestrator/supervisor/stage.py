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
from orchestrator.snapshots.trees import changes, check_out, graft
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.run import Run
from orchestrator.task.check_keys import Check, Score
from orchestrator.waiting import after, in_thread

_OUTPUT_READ = 2 << 20


@dataclass(frozen=True)
class Stage:
    shell: Shell
    env: dict[str, str] = field(default_factory=dict)


async def graded_tree(run: Run, check: Check, tree: str) -> str:
    """The snapshot, with all that the check keeps from the agent as it was after setup."""
    base = run.state.snapshots[0].tree

    def guard() -> str:
        editable = check.editable if isinstance(check, Score) else ()
        mixed = graft(run.store, base, tree, editable) if editable else tree
        return graft(run.store, mixed, base, check.protect) if check.protect else mixed

    return await run.with_store(guard)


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
    for _ in range(2):
        async with staged(lane, name, check.where, tree, grader) as stage:
            await stage.shell.ready()
            crash_point("scoring")
            outcome = await stage.shell.run(
                command, after(check.timeout), limit=_OUTPUT_READ, env=stage.env
            )
        if outcome.ended != "lost":
            break
    return outcome


@asynccontextmanager
async def staged(
    lane: LiveLane, name: str, where: str, tree: str, grader: Path | None = None
) -> AsyncIterator[Stage]:
    run = lane.run
    if where == "live":
        async with _live(lane, grader) as stage:
            yield stage
        return
    assert run.state.setup
    image = await lane.save_sandbox() if where == "copy" else run.state.setup.base
    plan = replace(lane.scratch(name, image), grader=grader)
    try:
        async with lane.throwaway(plan) as shell:
            await run.with_store(lambda: check_out(run.store, tree, plan.workspace))
            yield Stage(shell)
    finally:
        if where == "copy":
            with suppress(SandboxDown):
                await in_thread(run.backend.forget, image)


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
