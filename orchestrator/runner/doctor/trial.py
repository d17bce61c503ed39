"""The trial: a real run of a task with a trivial goal, which is deleted as soon as it has ended."""

import math
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_event
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader, replay
from orchestrator.journal.state.run import RunState
from orchestrator.sandbox.orphans import orphans_of
from orchestrator.startup import preflight
from orchestrator.startup.create import create_run
from orchestrator.supervisor.session import resume_run
from orchestrator.support.files import remove
from orchestrator.support.templates import message
from orchestrator.task.schema import Task
from orchestrator.task.sections.budget import Budget
from orchestrator.task.sections.checks import Done, Score
from orchestrator.task.sections.model import ModelSpec
from orchestrator.task.sections.strategy import Compact, NoteSpec, Prompts, Reset

# The command in prompts/doctor.j2 prints its shell's process id, which a model cannot guess.
COMMAND = "echo check-"
OUTPUT = re.compile(r"check-\w+-\d+")

CACHEABLE = 4096  # tokens; the longest minimum that a provider is known to have
_FILLER_LINES = 240  # of about 17 tokens
_ROOM_FOR_FILLER = 32_000  # tokens, in the window and in the budget
_PATIENCE = 5.0  # seconds for which a failed request is tried again
_STEPS = 3  # the exchange takes two, and a model may need to correct its call
_SECONDS = 120.0
# A request is admitted at one token a byte, so these caps must cover far more than is spent.
_TOKENS = 300_000
_DOLLARS = 1.0
_LARGEST_REQUEST = (150_000, 8_000)  # tokens in and out


@dataclass(frozen=True)
class Trial:
    """The journal of a trial that has ended."""

    state: RunState
    events: list[e.Event]


def as_trial(task: Task) -> Task:
    """The task without its work and its strategy. A key that is not named here stays as it is."""
    # These stand-ins keep the hidden folders out of the sandbox, as the real checks do.
    hidden = list(dict.fromkeys(task.hidden_folders.values()))
    # With a score that the agent cannot see, the run ends when it stops, and nothing is reviewed.
    score = {"command": "echo 0", "direction": "maximize", "visible": False, "in": "live"}
    done = Done.model_validate({"command": "false", "review": False})
    # With a login, only a judge's request can try the key that reviewers and judges use.
    asks_judge = task.judge.model or (task.agent.login and not preflight.does_without_key(task))
    return task.but(
        goal=message("doctor", "goal", filler_lines=_FILLER_LINES if _needs_filler(task) else 0),
        rules=(),
        briefing=None,
        checklist=None,
        lessons=task.lessons and task.lessons.but(propose=False),
        prompts=Prompts(),
        score=Score.model_validate(score).but(hidden=hidden[0] if hidden else None),
        done=done.but(hidden=hidden[1]) if hidden[1:] else None,
        budget=_cap(task),
        patience=min(task.patience, _PATIENCE),
        reset=Reset().but(grace=_PATIENCE),
        carry=(),
        restore="none",
        note=NoteSpec(),
        # Compaction by the server is asked for in every request, so it has to be tried.
        compact=task.compact if task.compact.server else Compact(),
        fork=None,
        judge=task.judge.but(outcome=bool(asks_judge), votes=1),
        schedule=None,
    )


def _needs_filler(task: Task) -> bool:
    """Whether to pad the goal until a provider would cache it.

    A model with no price is often a local one, which may be slow or have a small window.
    """
    model = task.model
    prices = preflight.prices(task, model)
    if prices is None or model.cache == "off":
        return False
    room = min(model.context_window or math.inf, task.budget.tokens or math.inf)
    can_pay = prices.max_cost(_ROOM_FOR_FILLER, 0) <= (task.budget.cost or math.inf)
    return can_pay and room >= _ROOM_FOR_FILLER


def _cap(task: Task) -> Budget:
    """Never more money or tokens than the task itself may spend."""
    prices = [preflight.prices(task, spec) for spec in task.models]
    cost = None
    if prices[0] and all(prices):
        needed = max(_DOLLARS, round(prices[0].max_cost(*_LARGEST_REQUEST), 2))
        cost = min(needed, task.budget.cost or math.inf)
    stall = task.model.stall_timeout
    is_slow = stall > ModelSpec.model_fields["stall_timeout"].default
    return task.budget.but(
        time=stall if is_slow else _SECONDS,
        tokens=min(_TOKENS, task.budget.tokens or _TOKENS),
        cost=cost,
        steps=_STEPS,
        instances=1,
        attempts=None,
    )


async def run_trial(task: Task, runs_dir: Path, tell: Callable[[str], None]) -> Trial:
    """If cancelled, it returns a trial that is `interrupted`. Raises InputError."""

    def show_progress(event: e.Event, state: RunState) -> None:
        is_preparing = isinstance(event, e.Busy) and not state.instances
        if is_preparing or isinstance(event, e.Waiting):
            tell(describe_event(event, state) or "")

    # Beside the other runs, so that they are hidden from it, and `clean` finds it after a crash.
    folder = create_run(task, runs_dir, f"doctor-{uuid.uuid4().hex[:8]}")
    try:
        await resume_run(folder, listeners=[show_progress], extendable=False)
        return Trial(replay(folder.journal), list(JournalReader(folder.journal).events()))
    finally:
        _delete(folder)


def _delete(folder: RunFolder) -> None:
    """A run that did not finish keeps its sandbox and image for a resume."""
    for orphan in orphans_of(folder):
        orphan.remove()
    remove(folder.path)
