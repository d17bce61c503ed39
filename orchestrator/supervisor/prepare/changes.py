"""Does what a change to the task entails: restarts sandboxes, and scores the best again."""

from contextlib import suppress
from dataclasses import replace

from orchestrator.errors import InputError, OrchestrateError
from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.sandbox.base import SandboxConfig, SandboxDown, SandboxHooks
from orchestrator.supervisor.checks.runner import CheckRunner
from orchestrator.supervisor.checks.scorer import Scorer
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lane.sandbox import LaneSandboxes
from orchestrator.support.aio import in_thread
from orchestrator.support.text import one_line
from orchestrator.support.units import format_score
from orchestrator.task.schema import Task
from orchestrator.task.sections.sandbox.spec import SandboxSpec


async def try_sandboxes(run: RunContext, new: Task) -> None:
    """Refuse settings with which no sandbox starts, while the old one still has its jobs."""
    setup = run.state.setup
    if setup is None:
        return
    known = [*_specs(run.state.task)]
    for image, spec in zip((setup.base, setup.scorer or setup.base), _specs(new), strict=True):
        if spec not in known and await in_thread(run.backend.has, image):
            await _try_sandbox(run, SandboxConfig("trial", image, None, spec.network, spec=spec))
            known.append(spec)


def _specs(task: Task) -> tuple[SandboxSpec, SandboxSpec]:
    """The agent's sandbox and the scorer's."""
    agents = task.sandbox.but(command_timeout=None, healthcheck=None)
    return agents, agents.under(task.score.sandbox if task.score else None)


async def _try_sandbox(run: RunContext, config: SandboxConfig) -> None:
    def fail(said: str) -> None:
        raise SandboxDown(f"An allow-list needs python3 in it ({one_line(said, 300)}).")

    config = replace(config, secrets=run.journal.secret_values)
    sandbox = run.backend.sandbox(config, SandboxHooks(on_relay_failure=fail))
    try:
        await sandbox.destroy()  # a crash may have left one
        await sandbox.ready()
    except SandboxDown as error:
        raise InputError(
            f"A sandbox does not start with these settings, so nothing was changed. {error}"
        ) from None
    finally:
        with suppress(SandboxDown, OSError):
            await sandbox.destroy()


async def carry_out(run: RunContext, sandboxes: LaneSandboxes) -> None:
    """Do what the journal still lacks. After a crash, it is simply called again."""
    state = run.state
    outdated = [sandbox for sandbox in sandboxes.in_use if sandbox.log.state.needs_restart]
    if not (outdated or state.rescoring):
        return
    for sandbox in outdated:
        await sandbox.restart()
    if state.rescoring:
        await _rescore(run, sandboxes)
    for sandbox in sandboxes.in_use if state.round else ():
        await sandbox.pause()  # until its lane's turn


async def _rescore(run: RunContext, sandboxes: LaneSandboxes) -> None:
    """Raises OrchestrateError if the change has left nothing that can be scored."""
    state = run.state
    assert state.rescoring
    assert state.task.score
    results = state.rescoring.results
    for old in state.to_rescore if state.task.score.is_repeatable else ():
        if old.seq not in results and (snapshot := _snapshot_of(old, state)):
            # With `in: copy`, it may need what its own lane has installed.
            sandbox = sandboxes.leader if state.lanes[old.lane].closed else sandboxes[old.lane]
            await sandbox.forget_missing_image()
            checks = CheckRunner(sandbox.log, sandbox, run.snapshots)
            by: e.Scorer = "baseline" if old is state.baseline else "rescore"
            scorer = Scorer(sandbox.log, checks, run.snapshots)
            await scorer.score(snapshot, by, old.description, old.occasion, rescores=old)
    score = state.task.score
    # With an unseen score, only the baseline can show a broken scorer before the budget is spent.
    baseline = state.baseline if score.baseline == "required" else None
    tried = state.best if score.visible else baseline
    if tried and not tried.error and (again := results.get(tried.seq)) and again.error:
        files = "best" if score.visible else "baseline's"
        problem = (
            f"The {files} files, which scored {format_score(tried.value)}, fail under the new "
            f"settings: {again.error}."
        )
        if all(result.error for result in results.values()):
            raise OrchestrateError(
                f"{problem} So does everything else that was scored again, so the run cannot go on "
                "and its scores are still those from before the change. Fix or undo the change "
                f"with `resume --set`. The scorer printed:\n{again.output.strip() or '(nothing)'}"
            )
        kept = "They are kept, and will be scored again if you undo the change."
        run.journal.append(e.Warned(f"{problem} {kept}"))
    run.journal.append(e.Rescored())


def _snapshot_of(attempt: e.Scored, state: RunState) -> e.SnapshotTaken | None:
    """Of a best that a lane only began with, the lane's first files may be all that is kept."""
    own = state.snapshots[attempt.snapshot]
    if own.tree in state.trees_in_use:
        return own
    trees = {lane.best_tree for lane in state.lanes.values() if lane.best is attempt}
    return next((taken for taken in state.snapshots.values() if taken.tree in trees), None)
