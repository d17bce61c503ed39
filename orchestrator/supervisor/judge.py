"""Questions put to a model about an agent's work. The answers are model-labelled, not measured.

A judge has a thread of its own, which no agent sees, and is paid from the run's budget.
"""

import re
from collections import Counter
from contextlib import suppress
from typing import get_args

from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.journal.state.thread import turns_of
from orchestrator.messages import Prompt
from orchestrator.meter.admission import BudgetSpent
from orchestrator.meter.meter import Meter
from orchestrator.models.base import Overflow, Refused
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.digest import digest
from orchestrator.supervisor.lane.conversations import Conversations
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.limits import deadline
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.text import clip

_EXCERPT = 12_000  # bytes


class Judge:
    """Asks the judge's model about a lane's instance, and journals the verdicts."""

    def __init__(
        self, log: LaneLog, meter: Meter, conversations: Conversations, prompts: RunPrompts
    ) -> None:
        self._log = log
        self._meter = meter
        self._conversations = conversations
        self._prompts = prompts

    async def ask(self, question: str, /, **values: object) -> str:
        """Put prompts/judge/QUESTION.j2 to a fresh judge. Empty if no answer can be had."""
        state = self._log.run_state
        system = self._prompts.system("judge/system")
        text = self._prompts.render(f"judge/{question}", **{"goal": self._log.task.goal} | values)
        opened = e.ThreadOpened(
            "judge", self._log.task.judge_model.name, system, (), (Prompt(text),)
        )
        opened.why = question
        request = self._meter.request(
            self._log.journal.open_thread(opened, self._log.number), "judge"
        )
        try:
            reply = await run_until(deadline.reaches(state, deadline.LAST_CALL), request)
        except Refused as error:
            self._log.record(e.Warned(f"A judge gave no answer. {error}"))
            return ""
        except (BudgetSpent, Overflow, CutOff):
            return ""
        except Paused:
            if state.stop_requested:
                return ""
            raise
        return reply.text.strip() if reply.stop == "end" else ""

    async def struggle(self) -> e.Judged:
        """The share of the latest steps that are stuck."""
        turns = turns_of(self._log.instance.thread.messages)[-self._log.task.judge.every :]
        steps = [digest(turn, _EXCERPT // len(turns)) for turn in turns]
        stuck = answer_to("STUCK", await self.ask("struggle", steps=steps)) if steps else None
        share = None if stuck is None else len(numbers_in(stuck, len(steps))) / len(steps)
        return self._record("struggle", share, None)

    async def no_alternative(self) -> e.Judged:
        """How many times in a row the agent, asked aside, could name no other path."""
        thread = self._log.instance.thread
        aside = self._conversations.thread("aside")
        answer = ""
        aside.branch_from(thread)
        aside.tell("aside", self._prompts.render("judge/alternative_aside"))
        with suppress(BudgetSpent, Overflow):
            answer = clip((await aside.answer("aside")).text, 3000)
        log = digest(thread.messages[-20:], _EXCERPT)
        said = await self.ask("alternative", log=log, answer=answer) if answer else ""
        label = (answer_to("ALTERNATIVE", said) or "").lower().rstrip(".")
        before = self._log.instance.judged.get("no_alternative")
        in_a_row = {"yes": 0, "no": (before.value or 0) + 1 if before else 1}.get(label)
        return self._record("no_alternative", in_a_row, None)

    async def outcome(self) -> None:
        """How the instance ended, by a majority of votes."""
        if "outcome" in self._log.instance.judged or not self._log.instance.spent.steps:
            return
        log = digest(self._log.instance.thread.as_it_stood().messages[-12:], _EXCERPT)
        votes = Counter[str]()
        for _ in range(self._log.task.judge.votes):
            label = answer_to("ENDING", await self.ask("outcome", log=log)) or ""
            if (label := re.sub(r"\W+", "_", label.lower()).strip("_")) in get_args(e.EndingLabel):
                votes[label] += 1
        winner, count = votes.most_common(1)[0] if votes else (None, 0)
        self._record("outcome", count / votes.total() if votes else None, winner)

    def _record(self, question: e.Question, value: float | None, label: str | None) -> e.Judged:
        instance = self._log.instance
        return self._log.record(
            e.Judged(question, value, label, instance.own_steps, instance.thread.context)
        )


def answer_to(label: str, text: str) -> str | None:
    """What follows the last `LABEL:` at the start of a line."""
    found = re.findall(rf"^\W*{label}\W*?:[\s*]*(.*?)[\s*`]*$", text, re.MULTILINE | re.IGNORECASE)
    return found[-1] if found else None


def numbers_in(text: str, most: int) -> set[int]:
    return {int(n) for n in re.findall(r"\d{1,4}", text) if 1 <= int(n) <= most}
