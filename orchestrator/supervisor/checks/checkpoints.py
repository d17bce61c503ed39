"""On equal terms, the supervisor checks the workspace at the same points of every arm's budget."""

import asyncio

from orchestrator.journal import events as e
from orchestrator.supervisor.checks.completion import CompletionCheck
from orchestrator.supervisor.checks.scorer import Scorer
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.supervisor.limits.triggers import run_over
from orchestrator.supervisor.limits.usage import progress

SHARES = (0.25, 0.5, 0.75)  # of the budget; the run's end is one more checkpoint
_END = 1.0


class Checkpoints:
    """Checks the files as the step that passed a checkpoint left them.

    That is before any rollback or choice among lanes, which would offer the best of several.
    """

    def __init__(
        self,
        log: LaneLog,
        sandbox: LaneSandbox,
        scorer: Scorer,
        completion: CompletionCheck,
        turn: asyncio.Lock,
    ) -> None:
        self._log = log
        self._sandbox = sandbox
        self._scorer = scorer
        self._completion = completion
        self._turn = turn
        self._state = log.run_state

    @property
    def due(self) -> float | None:
        """The checkpoint that has been reached and not yet taken, if there is one."""
        state = self._state
        if not self._log.on_equal_terms:
            return None
        ending = run_over(state)
        if ending and ending not in e.RESUMABLE:
            return None if state.is_end_checked else _END
        spent = progress(state)
        return max((share for share in SHARES if state.checkpoint < share <= spent), default=None)

    async def take_if_due(self, snapshot: e.SnapshotTaken | None = None) -> None:
        if self.due:
            async with self._turn:  # of lanes that work at once, only the first takes it
                if share := self.due:
                    await self._take(share, snapshot)

    async def take_last(self) -> None:
        """For a run whose end became known only after its last instance had handed off."""
        state = self._state
        if self._log.on_equal_terms and state.instances and not state.is_end_checked:
            checks = filter(None, [state.task.score, state.task.done])
            needs_sandbox = any(check.where != "clean" for check in checks)
            await self._take(_END, None if needs_sandbox else state.snapshots[max(state.snapshots)])

    async def _take(self, share: float, snapshot: e.SnapshotTaken | None) -> None:
        task = self._log.task
        has_acceptance = task.done and task.done.command
        if not (task.visible_score or has_acceptance):
            return
        async with self._log.journal.off_the_clock(self._log.number):
            snapshot = snapshot or await self._sandbox.snapshot()
            await self._scorer.score_if_changed(snapshot, "checkpoint")
            if has_acceptance:
                await self._completion.check(snapshot, occasion="checkpoint")
        self._log.record(e.CheckpointPassed(share))
