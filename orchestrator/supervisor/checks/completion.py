"""Decides whether the task is done: by its acceptance command, a fresh reviewer, or both."""

from orchestrator.journal import events as e
from orchestrator.supervisor.checks.acceptance import AcceptanceCheck
from orchestrator.supervisor.checks.checklist import Checklist
from orchestrator.supervisor.checks.reviewer import Reviewer
from orchestrator.supervisor.checks.runner import OUTPUT_KEPT
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.templates import message
from orchestrator.support.text import clip
from orchestrator.task.sections.checks import Done


class CompletionCheck:
    """Applies the task's checks in turn, the cheapest first."""

    def __init__(
        self, log: LaneLog, acceptance: AcceptanceCheck, checklist: Checklist, reviewer: Reviewer
    ) -> None:
        self._log = log
        self._acceptance = acceptance
        self._checklist = checklist
        self._reviewer = reviewer

    async def check(
        self,
        snapshot: e.SnapshotTaken,
        claim: str = "",
        review: bool = True,
        occasion: e.Occasion | None = None,
    ) -> str:
        """Journal a verdict. Returns what the agent may be told of a failed check, or nothing."""
        log = self._log
        task = log.task
        done = task.done or Done.model_validate({"review": True})
        occasion = occasion if log.on_equal_terms else None
        review &= occasion != "strategy"  # that check cannot end the run
        if log.run_state.done:
            return ""
        if task.takes_agents_word:
            log.record(e.DoneChecked("agent", snapshot.tree, True, clip(claim, OUTPUT_KEPT)))
            return ""
        if done.command:
            checked = await self._acceptance.run(done, snapshot, occasion)
            if not checked.passed:
                output = checked.output if done.shows_output else ""
                return message("findings", "acceptance_fails", error=checked.error, output=output)
        if task.is_reviewed and review and not log.run_state.stop_requested:
            if unfinished := "\n\n".join(filter(None, await self._checklist.inspect())):
                return unfinished
            verdict = await self._reviewer.review(done, snapshot, claim)
            if not verdict.passed:
                return message("findings", "reviewer_disagrees", output=verdict.output)
        return ""
