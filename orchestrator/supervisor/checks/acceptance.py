"""Runs `done.command`."""

from msgspec.structs import replace

from orchestrator.journal import events as e
from orchestrator.supervisor.checks.runner import OUTPUT_KEPT, CheckRunner
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.text import clip
from orchestrator.task.sections.checks import Done


class AcceptanceCheck:
    """Journals whether a snapshot passes. The same files are not checked twice."""

    def __init__(self, log: LaneLog, checks: CheckRunner) -> None:
        self._log = log
        self._checks = checks

    async def run(
        self, done: Done, snapshot: e.SnapshotTaken, occasion: e.Occasion | None = None
    ) -> e.DoneChecked:
        log = self._log
        tree = await self._checks.graded_tree(done, snapshot.tree)
        same = (
            c for c in reversed(log.run_state.done_checks) if (c.by, c.tree) == ("command", tree)
        )
        if (earlier := next(same, None)) and log.state.is_check_current(earlier, done):
            counts_only_now = earlier.passed and earlier.occasion == "strategy" != occasion
            return log.record(replace(earlier, occasion=occasion)) if counts_only_now else earlier
        if error := await self._checks.tampered_with(done, snapshot.tree, tree):
            return log.record(e.DoneChecked("command", tree, False, "", error))
        log.record(e.Busy("running the acceptance check"))
        result = (await self._checks.run(done, tree)).outcome
        error = result.failure(done.timeout)
        output = clip(log.journal.redact(result.text), OUTPUT_KEPT)
        return log.record(
            e.DoneChecked("command", tree, error is None, output, error, result.code, occasion)
        )
