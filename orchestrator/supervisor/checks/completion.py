"""Decides whether the task is done: by its acceptance command, a fresh reviewer, or both."""

import re
from contextlib import suppress

from orchestrator.agents.base import StepControl
from orchestrator.agents.builtin import BuiltinAgent
from orchestrator.journal import events as e
from orchestrator.meter.admission import BudgetSpent
from orchestrator.models.base import Overflow
from orchestrator.supervisor.checks import checklist
from orchestrator.supervisor.checks.runner import graded_tree, run_check, staged, tampered_with
from orchestrator.supervisor.checks.scorer import OUTPUT_KEPT
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.aio import CutOff, after, never, run_until
from orchestrator.support.text import clip
from orchestrator.task.sections.checks import Done

REVIEW_STEPS = 30


async def check_done(
    lane: Lane, snapshot: e.SnapshotTaken, claim: str = "", review: bool = True
) -> str:
    """Journal a verdict. Returns what the agent may be told of a failed check, or nothing."""
    task = lane.run.task
    done = task.done or Done.model_validate({"review": True})
    if lane.run.state.done:
        return ""
    if task.takes_agents_word:
        lane.record(e.DoneChecked("agent", snapshot.tree, True, clip(claim, OUTPUT_KEPT)))
        return ""
    if done.command:
        checked = await run_acceptance(lane, done, snapshot)
        if not checked.passed:
            shown = f"\n\n{checked.output}" if done.shows_output else ""
            return f"The acceptance check fails: {checked.error}.{shown}".strip()
    if task.is_reviewed and review and not lane.run.state.stop_requested:
        if unfinished := "\n\n".join(filter(None, await checklist.inspect(lane))):
            return unfinished
        verdict = await _review(lane, done, snapshot, claim)
        if not verdict.passed:
            return f"An independent reviewer does not agree that it is done:\n\n{verdict.output}"
    return ""


async def run_acceptance(lane: Lane, done: Done, snapshot: e.SnapshotTaken) -> e.DoneChecked:
    assert done.command
    run = lane.run
    tree = await graded_tree(run, done, snapshot.tree)
    same = (c for c in reversed(run.state.done_checks) if (c.by, c.tree) == ("command", tree))
    if (earlier := next(same, None)) and lane.state.is_check_current(earlier, done):
        return earlier
    error = await tampered_with(run, done, snapshot.tree, tree)
    output = ""
    if error is None:
        lane.record(e.Busy("running the acceptance check"))
        outcome = await run_check(lane, "done", done, done.command, tree)
        error = outcome.failure(done.timeout)
        output = clip(run.journal.redact(outcome.text), OUTPUT_KEPT)
    return lane.record(e.DoneChecked("command", tree, error is None, output, error))


async def _review(lane: Lane, done: Done, snapshot: e.SnapshotTaken, claim: str) -> e.DoneChecked:
    run = lane.run
    said = ""
    lane.record(e.Busy("asking a reviewer"))
    tree = await graded_tree(run, done, snapshot.tree)
    # Never the live sandbox: the reviewer may break things.
    async with staged(lane, "review", "copy", tree) as stage:
        reviewer = lane.agent("review", stage.shell)
        question = run.templates.render(
            "review",
            goal=run.task.goal,
            claim=clip(claim, 4000),
            workdir=stage.shell.sandbox.workdir,
            steps=REVIEW_STEPS,
        )
        reviewer.begin(run.with_rules(run.templates.render("review_system")), question)
        with suppress(BudgetSpent, Overflow, CutOff), lane.clock.running():
            said = await run_until(after(done.timeout), _deliberate(lane, reviewer))
    output = clip(said, OUTPUT_KEPT) or "It reached no verdict."
    return lane.record(e.DoneChecked("reviewer", tree, _verdict(said) == "DONE", output))


async def _deliberate(lane: Lane, reviewer: BuiltinAgent) -> str:
    thread = reviewer.thread
    while thread.replies < REVIEW_STEPS and not thread.last_reply:
        if lane.run.state.stop_requested:
            raise CutOff
        await reviewer.step(StepControl(never))
    said = thread.last_reply.text if thread.last_reply else ""
    if _verdict(said):
        return said
    reviewer.tell("verdict", lane.run.templates.render("verdict"))
    return f"{said}\n{(await reviewer.answer('review')).text}".strip()


def _verdict(text: str) -> str | None:
    verdicts = re.findall(r"VERDICT\W+(NOT DONE|DONE)\W*$", text.upper(), re.MULTILINE)
    return verdicts[-1] if verdicts else None
