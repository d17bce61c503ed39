"""Finds or creates the run that a scheduled start works on."""

import re
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.journal.points import BEST, find_point
from orchestrator.journal.reader import JournalReader, replay
from orchestrator.journal.state.run import RunState
from orchestrator.schedule.edits import edits
from orchestrator.schedule.load import check_ready, schedule_of
from orchestrator.schedule.timetable import Window
from orchestrator.startup.create import create_run
from orchestrator.startup.inherit import as_parent, inheritance_from
from orchestrator.startup.overrides import MACHINE_KEYS
from orchestrator.support.units import format_score
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import MAX_NAME_BYTES

_STAMP = "-%Y%m%d-%H%M"
_STAMPED = r"-\d{8}-\d{4}"
_LONGEST_STEM = MAX_NAME_BYTES - len("-20310301-2200")
_WHAT_A_SCORE_MEANS = {"command", "direction", "pattern", "metric", "require", "hidden"}


@dataclass
class ScheduledRun:
    """The run that a scheduled start works on, and the overrides to resume it with."""

    folder: RunFolder
    sets: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    has_ended: bool = False  # its last supervisor came to an end, and was not interrupted


def limits(task: Task, window: Window) -> e.WindowOpened:
    budget = {key: cap for key, cap in schedule_of(task).budget if cap}
    return e.WindowOpened(window.due.astimezone(UTC).isoformat(), window.until, budget)


def prepare(task: Task, window: Window, runs_dir: Path) -> ScheduledRun:
    """The same task and window always give the same run. Blocks. Raises InputError."""
    check_ready(task)
    schedule = schedule_of(task)
    name = task.name if schedule.mode == "resume" else _stem(task) + window.due.strftime(_STAMP)
    folder = RunFolder((runs_dir / name).resolve())
    state = replay(folder.journal) if folder.journal.exists() else None
    if state and not state.failed_before_spending:  # which is made anew, with every edit
        return _resumed_run(folder, state, task)
    if schedule.origin == "source":
        return ScheduledRun(create_run(task, runs_dir, name))
    if (best := _best_so_far(task, runs_dir)) is None:
        remark = "starts from the workspace, since no earlier night has a score"
        return ScheduledRun(create_run(task, runs_dir, name), remarks=[remark])
    source, earlier = best
    point = find_point(earlier, BEST)
    parent = as_parent(source, earlier, point, schedule.with_note)
    # From the store and not from best/, whose .git and setup files an agent has written.
    files = replace(inheritance_from(source, point.snapshot), conversation=None, parent=parent)
    remark = f"starts from the best of {source.name}, {format_score(parent.score)}"
    remark += ", with its note" if parent.note else ""
    return ScheduledRun(create_run(task, runs_dir, name, inherited=files), remarks=[remark])


def _resumed_run(folder: RunFolder, state: RunState, task: Task) -> ScheduledRun:
    if state.created.rehearsal:
        raise InputError(f"{folder.path} is a rehearsal. Delete it, or change the task's name.")
    if schedule_of(task).budget.cost and state.spent.cost is None:
        raise InputError(
            f"Part of {folder.name} had no known price, so schedule.budget.cost cannot be kept. "
            "Limit tokens."
        )
    found = edits(state.task, task)
    remark = (
        f"warning: {', '.join(found.refused)} cannot change in a run that has begun, so it goes "
        "on with what it had. To start a run with these edits, change the task's name."
    )
    has_ended = state.ended is not None and state.ended.state != "interrupted"
    return ScheduledRun(folder, found.sets, [remark] if found.refused else [], has_ended)


def _stem(task: Task) -> str:
    return task.name.encode()[:_LONGEST_STEM].decode(errors="ignore")


def _best_so_far(task: Task, runs_dir: Path) -> tuple[RunFolder, RunState] | None:
    """Among the nights that were scored in the same way as the latest. Ties go to the later."""
    best = None
    best_value = 0.0
    latest_measure = None
    for folder in reversed(all_runs(runs_dir)):
        if not re.fullmatch(re.escape(_stem(task)) + _STAMPED, folder.name):
            continue
        state = JournalReader(folder.journal, skim=True).read()
        attempt = state.best
        score = state.task.score
        if not (attempt and score) or state.created.rehearsal:
            continue
        machine = state.task.sandbox.under(score.sandbox).model_dump(include={*MACHINE_KEYS})
        # Until it has been scored again, a changed night's best is not of these settings.
        measure = score.model_dump(include=_WHAT_A_SCORE_MEANS), machine, bool(state.rescoring)
        latest_measure = latest_measure or measure
        comparable = measure == latest_measure
        if best is None or (comparable and score.beats(attempt.value or 0, best_value)):
            best = folder, state
            best_value = attempt.value or 0
    return best
