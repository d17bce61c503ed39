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
from orchestrator.models.base import Overflow, Refused
from orchestrator.supervisor.digest import digest
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.supervisor.limits import deadline
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.text import clip

_EXCERPT = 12_000  # bytes


async def ask(lane: Lane, question: str, /, **values: object) -> str:
    """Put prompts/judge/QUESTION.j2 to a fresh judge. Empty if no answer can be had or paid for."""
    run = lane.run
    state = lane.run.state
    system = run.with_rules(run.templates.render("judge/system"))
    text = run.templates.render(f"judge/{question}", **{"goal": run.task.goal} | values)
    opened = e.ThreadOpened("judge", run.task.judge_model.name, system, (), (Prompt(text),))
    opened.why = question
    request = run.judge.request(run.journal.open_thread(opened, lane.number), "judge")
    try:
        reply = await run_until(deadline.reaches(state, deadline.LAST_CALL), request)
    except Refused as error:
        lane.record(e.Warned(f"A judge gave no answer. {error}"))
        return ""
    except (BudgetSpent, Overflow, CutOff):
        return ""
    except Paused:
        if state.stop_requested:
            return ""
        raise
    return reply.text.strip() if reply.stop == "end" else ""


def answer_to(label: str, text: str) -> str | None:
    """What follows the last `LABEL:` at the start of a line."""
    found = re.findall(rf"^\W*{label}\W*?:[\s*]*(.*?)[\s*`]*$", text, re.MULTILINE | re.IGNORECASE)
    return found[-1] if found else None


def numbers_in(text: str, most: int) -> set[int]:
    return {int(n) for n in re.findall(r"\d{1,4}", text) if 1 <= int(n) <= most}


async def struggle(lane: Lane) -> e.Judged:
    """The share of the latest steps that are stuck."""
    turns = turns_of(lane.instance.thread.messages)[-lane.run.task.judge.every :]
    steps = [digest(turn, _EXCERPT // len(turns)) for turn in turns]
    stuck = answer_to("STUCK", await ask(lane, "struggle", steps=steps)) if steps else None
    share = None if stuck is None else len(numbers_in(stuck, len(steps))) / len(steps)
    return _record(lane, "struggle", share, None)


async def no_alternative(lane: Lane) -> e.Judged:
    """How many times in a row the agent, asked aside, could name no other path."""
    thread = lane.instance.thread
    aside = lane.keeper("aside")
    answer = ""
    aside.branch_from(thread)
    aside.tell("aside", lane.run.templates.render("judge/alternative_aside"))
    with suppress(BudgetSpent, Overflow):
        answer = clip((await aside.answer("aside")).text, 3000)
    log = digest(thread.messages[-20:], _EXCERPT)
    said = await ask(lane, "alternative", log=log, answer=answer) if answer else ""
    label = (answer_to("ALTERNATIVE", said) or "").lower().rstrip(".")
    before = lane.instance.judged.get("no_alternative")
    in_a_row = {"yes": 0, "no": (before.value or 0) + 1 if before else 1}.get(label)
    return _record(lane, "no_alternative", in_a_row, None)


async def outcome(lane: Lane) -> None:
    """How the instance ended, by a majority of votes."""
    if "outcome" in lane.instance.judged or not lane.instance.spent.steps:
        return
    log = digest(lane.instance.thread.as_it_stood().messages[-12:], _EXCERPT)
    votes = Counter[str]()
    for _ in range(lane.run.task.judge.votes):
        label = answer_to("ENDING", await ask(lane, "outcome", log=log)) or ""
        if (label := re.sub(r"\W+", "_", label.lower()).strip("_")) in get_args(e.EndingLabel):
            votes[label] += 1
    winner, count = votes.most_common(1)[0] if votes else (None, 0)
    _record(lane, "outcome", count / votes.total() if votes else None, winner)


def _record(lane: Lane, question: e.Question, value: float | None, label: str | None) -> e.Judged:
    instance = lane.instance
    return lane.record(
        e.Judged(question, value, label, instance.own_steps, instance.thread.context)
    )
