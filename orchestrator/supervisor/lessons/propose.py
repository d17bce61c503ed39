"""At a run's end, asks for lessons, checks them and adds them to the store as candidates."""

from contextlib import suppress

from orchestrator.errors import InputError, Paused
from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_attempt
from orchestrator.journal.redaction import REDACTED
from orchestrator.journal.state.run import RunState
from orchestrator.lessons.lesson import EVERY_TASK, Lesson, new_candidate
from orchestrator.lessons.store import LessonStore
from orchestrator.messages import Prompt
from orchestrator.meter.admission import BudgetSpent
from orchestrator.meter.meter import Meter
from orchestrator.meter.sizes import LESSONS_REPLY, SHORTEST_REPLY, sizes
from orchestrator.models.base import ModelError
from orchestrator.startup import preflight
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lessons.answer import Proposal, proposals_in
from orchestrator.supervisor.lessons.citations import CitationCheck, cited_attempts
from orchestrator.supervisor.lessons.question import (
    LONGEST_LESSON,
    MOST_LESSONS,
    has_findings,
    question_values,
)
from orchestrator.supervisor.limits import deadline
from orchestrator.support.aio import CutOff, after, in_thread, run_until
from orchestrator.support.text import one_line, size

# The bytes of the run's account, each with the shortest reply for which it is worth sending.
_SIZES = ((40_000, LESSONS_REPLY), (8000, LESSONS_REPLY // 2), (2500, SHORTEST_REPLY))
_FRAMING = 1000  # tokens
_TIMEOUT = 600.0  # seconds, with any outage. The run's result should not wait longer.
_MOST_CHECKED = 10


async def propose_lessons(run: RunContext, meter: Meter, ending: e.Ending) -> None:
    """Does what the journal lacks. What goes wrong here is a warning, and never fails the run."""
    state = run.state
    journal = run.journal
    if state.task.lessons is None:
        return
    if state.lessons.answer is None and _is_due(state, ending):
        journal.append(e.Busy("asking for lessons"))
        if problem := await _ask(run, meter):
            journal.append(e.Warned(f"No lessons were proposed. {problem}"))
            journal.append(e.LessonsProposed(()))
    if state.lessons.answer is not None:
        proposals = proposals_in(state.lessons.answer)
        if proposals is None:
            journal.append(e.Warned("No lessons were proposed. The answer held no list of them."))
        journal.append(await in_thread(_checked, run, proposals or []))
    if state.lessons.unsaved:
        lessons = map(Lesson.model_validate, state.lessons.unsaved)
        try:
            await in_thread(LessonStore(state.task.lessons.store).add, *lessons)
        except InputError as error:
            journal.append(e.Warned(f"The proposed lessons are only in the report. {error}"))
        else:
            journal.append(e.LessonsSaved())


def _is_due(state: RunState, ending: e.Ending) -> bool:
    task = state.task
    if ending in ("until", "night_budget"):
        is_end = not (task.schedule and task.schedule.mode == "resume")
    else:  # an agent that has run out of ideas has ended its run, even if that can be resumed
        is_end = ending not in e.RESUMABLE or ending in ("stalled", "no_progress")
    return (
        is_end
        and state.proposes_lessons
        and state.spent.steps > state.lessons.asked_at_step
        and len(state.lessons.proposed) < MOST_LESSONS
        and has_findings(state)
        and not preflight.does_without_key(task)
    )


async def _ask(run: RunContext, meter: Meter) -> str | None:
    """The answer goes to the journal. Returns why there is none, if there is none."""
    state = run.state
    system = run.prompts.system("judge/system")
    if (question := _affordable_question(run, meter, system)) is None:
        return "What was left of the budget could not pay for the request."
    opened = e.ThreadOpened("judge", state.task.model.name, system, (), (Prompt(question),))
    opened.why = "lessons"
    request = meter.request(run.journal.open_thread(opened, state.leader), "lessons")
    closes = deadline.reaches(state, deadline.LAST_REQUEST)
    try:
        await run_until(closes, run_until(after(_TIMEOUT), request))
    except CutOff:
        return "The model did not answer in time."
    except BudgetSpent as spent:
        return spent.detail
    except (ModelError, Paused) as error:
        return str(error)
    return None


def _affordable_question(run: RunContext, meter: Meter, system: str) -> str | None:
    for limit, least_reply in _SIZES:
        limit = min(limit, sizes(run.state).window or limit)  # about a third of the window
        question = run.prompts.render("propose_lessons", **question_values(run.state, limit))
        with suppress(BudgetSpent):
            tokens = size(system + question) * 21 // 20 + _FRAMING
            meter.allowance(tokens, "lessons", run.state.leader, least_reply)
            return question
    return None


def _checked(run: RunContext, proposals: list[Proposal]) -> e.LessonsProposed:
    state = run.state
    check = CitationCheck(state, run.journal.folder.journal)
    known = {each["text"].casefold() for each in (*state.lessons.told, *state.lessons.proposed)}
    kept: list[Lesson] = []
    dropped = []
    for proposal in proposals[:_MOST_CHECKED]:
        why: str | None
        if REDACTED in run.journal.redact(proposal.text):
            why = "it holds a secret"
        elif len(proposal.text) > LONGEST_LESSON:
            why = f"it is longer than {LONGEST_LESSON} characters"
        elif proposal.text.casefold() in known:
            why = "it is known already"
        elif len(state.lessons.proposed) + len(kept) >= MOST_LESSONS:
            why = f"a run may propose only {MOST_LESSONS}"
        else:
            why = check.problem(proposal)
        if why:
            text = one_line(run.journal.redact(proposal.text), LONGEST_LESSON)
            dropped.append(e.DroppedLesson(text, why))
        else:
            known.add(proposal.text.casefold())
            kept.append(_candidate(proposal, state))
    return e.LessonsProposed(tuple(each.model_dump(mode="json") for each in kept), tuple(dropped))


def _candidate(proposal: Proposal, state: RunState) -> Lesson:
    return new_candidate(
        proposal.text,
        state.created.id,
        kind=proposal.kind,
        scope=[EVERY_TASK if proposal.is_general else state.task.name],
        source=f"run {state.created.name}",
        evidence=[
            one_line(f"attempt {number}: {describe_attempt(state.attempts[number])}", 200)
            for number in cited_attempts(proposal)
        ],
    )
