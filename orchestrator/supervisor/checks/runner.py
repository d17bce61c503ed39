"""Sets up the place where a check runs, out of the agent's reach."""

from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.sandbox.base import ExecResult, Sandbox, SandboxConfig, SandboxDown
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.supervisor.checks.score_files import CheckResult, RunCommand, run_and_collect
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.support.aio import after
from orchestrator.support.failpoints import crash_point
from orchestrator.task.sections.checks import Check, Done, Place, Score
from orchestrator.task.sections.sandbox.spec import SandboxSpec

OUTPUT_KEPT = 3000  # bytes of a check's output, in the journal
_OUTPUT_READ = 2 << 20
_SETUP_FAILED = 125  # as `docker run` and `env` say that the command was never reached


@dataclass(frozen=True)
class CheckSandbox:
    """The sandbox in which a check runs, and the variables that it needs there."""

    sandbox: Sandbox
    env: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def commands_as(self, spec: SandboxSpec, timeout: float) -> Iterator[RunCommand]:
        """Runs commands with the user and the variables of `spec`."""
        with self.sandbox.acting_as(spec) as view:
            yield lambda command, limit: view.run(
                command, after(timeout), limit=limit, env=self.env
            )


class CheckRunner:
    """Runs `score.command` or `done.command` on a snapshot, in the place that the task names."""

    def __init__(self, log: LaneLog, sandbox: LaneSandbox, snapshots: Snapshots) -> None:
        self._log = log
        self._live = sandbox
        self._factory = sandbox.factory
        self._snapshots = snapshots

    async def graded_tree(self, check: Check, tree: str) -> str:
        """The snapshot, with all that the check keeps from the agent as it was after setup."""
        start = self._log.first_tree
        return await self._snapshots.guard(start, tree, check.editable, check.protect)

    async def tampered_with(self, check: Check, tree: str, graded: str) -> str | None:
        """A live check cannot put guarded files back, so it refuses to run when one has changed."""
        if check.where != "live":
            return None
        results = check.file if isinstance(check, Score) else ()
        for path, was, _ in await self._snapshots.changes(graded, tree):
            if _is_bookkeeping(path) or path in results:
                continue
            if was:
                return f"{path} must stay as it was"
            if isinstance(check, Done) and check.editable:  # a new conftest.py can switch tests off
                return f"{path} must be removed, since only {', '.join(check.editable)} may change"
        return None

    async def run(self, check: Score | Done, tree: str) -> CheckResult:
        """A sandbox that is lost at any point of the check gets a second try."""
        name = "score" if isinstance(check, Score) else "done"
        grader = self._log.folder.given(name) if check.hidden else None
        spec = self._log.task.sandbox.under(check.sandbox if isinstance(check, Score) else None)
        for _ in range(2):
            async with (
                self._live.jobs.charged() if check.where == "live" else nullcontext(),
                self.check_sandbox(name, check.where, tree, grader, spec) as place,
            ):
                await place.sandbox.ready()
                starts = place.sandbox.starts
                await self._live.start_services_in(place.sandbox, check.where, spec)
                crash_point("scoring")
                if isinstance(check, Score):
                    result = await self._run_scorer(place, check, spec)
                else:
                    assert check.command
                    with place.commands_as(spec, check.timeout) as run:
                        result = CheckResult(await run(check.command, _OUTPUT_READ))
            if place.sandbox.starts != starts:  # it lost its services, artifacts or setup
                result = _lost("The sandbox had to be started again in the middle of the check.")
            if result.outcome.ended != "lost":
                break
        return result

    async def _run_scorer(
        self, place: CheckSandbox, score: Score, spec: SandboxSpec
    ) -> CheckResult:
        if score.artifacts:
            try:
                await place.sandbox.receive(self._live.current, score.artifacts)
            except SandboxDown as error:  # the next try waits for the engine
                return _lost(f"The artifacts could not be copied. {error}")
        if score.setup:
            with place.commands_as(spec.but(user=None), score.timeout) as run:
                outcome = await run(score.setup, _OUTPUT_READ)
            if not outcome.ok:  # whatever exit_codes allows, what it printed is no score
                return CheckResult(
                    replace(outcome, code=_SETUP_FAILED) if outcome.code else outcome
                )
        with place.commands_as(spec, score.timeout) as run:
            return await run_and_collect(run, score, _OUTPUT_READ)

    @asynccontextmanager
    async def check_sandbox(
        self,
        name: str,
        where: Place,
        tree: str,
        grader: Path | None = None,
        spec: SandboxSpec | None = None,
    ) -> AsyncIterator[CheckSandbox]:
        """The agent's own sandbox, or a temporary one that has `tree` as its workspace."""
        if where == "live":
            live = self._live.current
            if grader is None:
                yield CheckSandbox(live)
            else:
                async with live.lend_folder(grader) as path:
                    yield CheckSandbox(live, {"GRADER": path})
            return
        spec = spec or self._log.task.sandbox
        image = await self._image_for(where, spec)
        config = self._factory.temporary_config(name, image, spec.network)
        config = replace(config, grader=grader, spec=spec, bare=where == "separate")
        try:
            async with self._new_sandbox(name, where, config) as sandbox:
                if not config.bare:
                    await sandbox.restore(self._snapshots, tree)
                yield CheckSandbox(sandbox)
        finally:
            if where == "copy":
                with suppress(SandboxDown):
                    await self._factory.delete_image(image)

    def _new_sandbox(
        self, name: str, where: Place, config: SandboxConfig
    ) -> AbstractAsyncContextManager[Sandbox]:
        if name == "review":  # too rare to keep a copy of the workspace for
            return self._factory.temporary(config)
        task = self._log.task
        # An agent waits for its `score` command. A copy has a new image each time, and beside an
        # exclusive scorer nothing of ours may run.
        is_urgent = (
            name == ("score" if task.visible_score else "done")
            and where != "copy"
            and not (task.score and task.score.exclusive)
            and self._log.run_state.ending is None
        )
        return self._live.series(name).use(config, is_urgent)

    async def _image_for(self, where: Place, spec: SandboxSpec) -> str:
        agents = self._log.task.sandbox
        if where == "copy":
            return await self._live.save()
        if (spec.image, spec.build) == (agents.image, agents.build):
            return self._log.base_image
        return await self._factory.scorers_image() or self._log.base_image


def _lost(why: str) -> CheckResult:
    return CheckResult(ExecResult("lost", code=None, head=why.encode(), cut=0, tail=b"", seconds=0))


def _is_bookkeeping(path: str) -> bool:
    return path.startswith(".git/") or "__pycache__/" in path or ".pytest_cache/" in path
