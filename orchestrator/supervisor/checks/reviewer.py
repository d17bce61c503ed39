"""Has a fresh model judge whether the task is done."""

import re
from contextlib import suppress

from orchestrator.agents.base import StepControl
from orchestrator.agents.builtin import BuiltinAgent
from orchestrator.journal import events as e
from orchestrator.meter.admission import BudgetSpent
from orchestrator.models.base import Overflow
from orchestrator.supervisor.checks.runner import OUTPUT_KEPT, CheckRunner
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.lane.conversations import Conversations
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.aio import CutOff, after, never, run_until
from orchestrator.support.templates import message
from orchestrator.support.text import clip
from orchestrator.task.sections.checks import Done

REVIEW_STEPS = 30


class Reviewer:
    """An agent that has the goal and a copy of the sandbox, and none of the worker's history."""

    def __init__(
        self, log: LaneLog, checks: CheckRunner, conversations: Conversations, prompts: RunPrompts
    ) -> None:
        self._log = log
        self._checks = checks
        self._conversations = conversations
        self._prompts = prompts

    async def review(self, done: Done, snapshot: e.SnapshotTaken, claim: str) -> e.DoneChecked:
        said = ""
        self._log.record(e.Busy("asking a reviewer"))
        tree = await self._checks.graded_tree(done, snapshot.tree)
        # Never the live sandbox: the reviewer may break things.
        async with self._checks.check_sandbox("review", "copy", tree) as place:
            reviewer = self._conversations.builtin("review", place.sandbox)
            question = self._prompts.render(
                "review",
                goal=self._log.task.goal,
                claim=clip(claim, 4000),
                workdir=place.sandbox.workdir,
                steps=REVIEW_STEPS,
            )
            reviewer.begin(self._prompts.system("review_system"), question)
            with suppress(BudgetSpent, Overflow, CutOff), self._log.clock.running():
                said = await run_until(after(done.timeout), self._deliberate(reviewer))
        output = clip(said, OUTPUT_KEPT) or message("findings", "no_verdict")
        return self._log.record(e.DoneChecked("reviewer", tree, _verdict(said) == "DONE", output))

    async def _deliberate(self, reviewer: BuiltinAgent) -> str:
        thread = reviewer.thread
        while thread.replies < REVIEW_STEPS and not thread.last_reply:
            if self._log.run_state.stop_requested:
                raise CutOff
            await reviewer.step(StepControl(never))
        said = thread.last_reply.text if thread.last_reply else ""
        if _verdict(said):
            return said
        reviewer.tell("verdict", self._prompts.render("verdict"))
        return f"{said}\n{(await reviewer.answer('review')).text}".strip()


def _verdict(text: str) -> str | None:
    verdicts = re.findall(r"VERDICT\W+(NOT DONE|DONE)\W*$", text.upper(), re.MULTILINE)
    return verdicts[-1] if verdicts else None
