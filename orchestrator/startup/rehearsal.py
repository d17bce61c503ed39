"""`--rehearse`: a task cut down to its `rehearsal` commands, and the stand-in that runs them."""

import math

from orchestrator.journal.state.run import RunState
from orchestrator.models.stubs import RehearsalModel
from orchestrator.support.text import plural
from orchestrator.task.schema import Task

_PARTS = 3  # instances; or with resets off, threads
_LOOK_AROUND = ("ls -la", "git log --oneline | head -n 5")


def as_rehearsal(task: Task) -> Task:
    """The task with limits so low that its strategy resets, compacts or forks within the script."""
    last = 'score "nothing changed"' if task.visible_score else "pwd"
    commands = task.rehearsal or (*_LOOK_AROUND, last)
    compact = task.compact
    sandbox = task.sandbox
    steps = len(commands) * (task.fork.lanes if task.fork else 1)
    steps = min(steps, task.budget.steps or steps)
    part = math.ceil(len(commands) / _PARTS)
    if compact.context or compact.steps or compact.signals:
        compact = compact.but(steps=min(part, compact.steps or part))
    return task.but(
        rehearsal=commands,
        budget=task.budget.but(steps=steps),
        reset=task.reset.but(steps=min(part, task.reset.steps or steps)),
        compact=compact,
        note=task.note.but(review=None),
        sandbox=sandbox.but(mounts=(*dict.fromkeys(sandbox.mounts + sandbox.rehearsal_mounts),)),
    )


def failures(state: RunState) -> str | None:
    """What went wrong in a rehearsal that has run its course."""
    # A scoring that the script asked for has already failed as a command.
    scorings = sum(bool(a.error) for a in state.attempts if a.by != "agent")
    counts = {"command": state.failed_calls, "scoring": scorings}
    failed = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
    return (
        f"{failed} failed in this rehearsal. Unless you meant that, fix it first."
        if failed
        else None
    )


def stand_in(state: RunState) -> RehearsalModel:
    # A request is journalled just before it is made, so the latest event names the asking lane.
    return RehearsalModel(state.task.rehearsal, lambda: _steps_behind(state, state.latest.lane))


def _steps_behind(state: RunState, number: int) -> int:
    """The steps that made a lane's files: its own, and those of the lanes that it came from."""
    return sum(state.lanes[lane].spent.steps for lane in state.lineage(number))
