"""What a person can do to a run. Each action checks its form, and raises InputError if it is bad.

None of them opens the journal for writing. So a request to a run that is not running waits in the
inbox until the run is resumed.
"""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import msgspec

from orchestrator.errors import InputError
from orchestrator.journal import inbox
from orchestrator.journal.folder import REPORT, RunFolder
from orchestrator.journal.points import Point, points_of
from orchestrator.journal.state.run import RunState
from orchestrator.journal.status import Status
from orchestrator.runner.pause import pause_run
from orchestrator.serve.commands import start_detached
from orchestrator.startup import overrides
from orchestrator.startup.create import checked_name
from orchestrator.support.text import printable
from orchestrator.support.units import limits_in_words


class Form(msgspec.Struct, forbid_unknown_fields=True):
    """The fields of all the pages' forms. Each action reads only its own."""

    text: str = ""
    pin: bool = False
    number: int = 0
    settings: str = ""  # KEY=VALUE, one a line
    may_end_jobs: bool = False
    point: str = "latest"
    name: str = ""
    task: str = ""
    goal: str = ""
    without_note: bool = False
    store: str = ""
    lesson: str = ""
    supersedes: list[str] = []


class Answer(msgspec.Struct):
    """What an action tells the person, and the page to go to next."""

    message: str
    go_to: str | None = None


@dataclass(frozen=True)
class RunView:
    """A run as it stood when a request came."""

    folder: RunFolder
    state: RunState
    status: Status

    @property
    def is_running(self) -> bool:
        return self.status.state == "running"

    def when(self, if_running: str) -> str:
        return if_running if self.is_running else "when the run is resumed"

    def note_text(self, number: int) -> str:
        """With any edit that is still in the inbox, which an approval must not undo."""
        notes = {i.number: i.note.text for i in self.state.instances if i.note}
        if number not in notes:
            raise InputError(f"{self.folder.name} has no note {number}. A note comes at a reset.")
        for request in inbox.waiting(self.folder):
            if isinstance(request, inbox.EditNote):
                notes[request.number] = request.text
        return notes[number]

    @property
    def has_waiting_edit(self) -> bool:
        return any(isinstance(request, inbox.EditNote) for request in inbox.waiting(self.folder))

    @property
    def budget_in_words(self) -> str:
        return limits_in_words(**dict(self.state.task.budget))

    @property
    def kept_points(self) -> list[Point]:
        return [point for point in points_of(self.state) if point.is_kept]

    def name_for_branch(self) -> str:
        names = (f"{self.folder.name}-{n}" for n in itertools.count(2))
        return next(name for name in names if not (self.folder.runs_dir / name).exists())


def steer(run: RunView, form: Form) -> Answer:
    inbox.put(run.folder, inbox.Steer(inbox.checked_text(form.text), form.pin))
    later = ", and every later instance will have it as a rule" if form.pin else ""
    return Answer(f"The agent will get it {run.when('before its next step')}{later}.")


def unpin(run: RunView, form: Form) -> Answer:
    if form.text not in run.state.pinned:
        raise InputError("That rule is not pinned.")
    inbox.put(run.folder, inbox.Unpin(form.text))
    return Answer(f"The rule is removed {run.when('now')}.")


def reset(run: RunView, form: Form) -> Answer:
    """Only of the instance that the person saw, so that a late click wipes no newer one."""
    if not run.state.task.reset.enabled:
        raise InputError(f"{run.folder.name} has resets off. Send its agent a message instead.")
    if not any(i.number == form.number and i.ended_by is None for i in run.state.instances):
        raise InputError(f"Instance {form.number} is not at work, so there is nothing to reset.")
    inbox.put(run.folder, inbox.ResetNow(form.number))
    return Answer(f"Instance {form.number} will hand off {run.when('now')}.")


def stop(run: RunView, form: Form) -> Answer:
    if not run.is_running:
        raise InputError(f"{run.folder.name} is not running.")
    inbox.put(run.folder, inbox.StopRun())
    return Answer(f"{run.folder.name} will stop, once any note is written.")


def pause(run: RunView, form: Form) -> Answer:
    if not (run.is_running and pause_run(run.folder)):
        raise InputError(f"{run.folder.name} is not running.")
    return Answer(f"{run.folder.name} is paused.")


def resume(run: RunView, form: Form) -> Answer:
    folder = run.folder
    sets = _settings(form)
    if run.is_running:
        raise InputError(f"{folder.name} is already running.")
    if run.status.state == "finished" and not sets:
        raise InputError(
            f"{folder.name} has finished. To go on, raise the limit that ended it, "
            "as in budget.time=12h."
        )
    if sets and not form.may_end_jobs:
        task = overrides.requested_task(folder, run.state, sets)
        if overrides.ends_jobs(run.state, task):
            raise InputError(f"{overrides.JOBS_WILL_END} To accept that, tick the box.")
    flags = [f"--set={each}" for each in sets]
    has_started = start_detached(folder, "resume", flags, folder.path)
    return Answer(f"{folder.name} {'has resumed' if has_started else 'is starting'}.")


def edit_note(run: RunView, form: Form) -> Answer:
    text = inbox.checked_text(form.text)
    run.note_text(form.number)
    inbox.put(run.folder, inbox.EditNote(form.number, text))
    return Answer(f"Your version of note {form.number} takes its place {run.when('now')}.")


def approve_note(run: RunView, form: Form) -> Answer:
    inbox.put(run.folder, inbox.EditNote(form.number, run.note_text(form.number)))
    return Answer(f"Note {form.number} is approved.")


def branch(run: RunView, form: Form) -> Answer:
    folder = run.folder
    name = checked_name(form.name.strip() or run.name_for_branch())
    flags = [f"--name={name}", f"--from={folder.path}@{form.point.strip()}"]
    flags += ["--without-note"] * form.without_note + ["--rehearse"] * run.status.rehearsal
    if goal := printable(form.goal).strip():
        flags.append(f"--set=goal={goal}")
    flags += [f"--set={each}" for each in _settings(form)]
    task = Path(os.path.expanduser(form.task.strip())) if form.task.strip() else folder.task
    has_started = start_detached(RunFolder(folder.runs_dir / name), "run", flags, task)
    message = f"{name} {'has started' if has_started else 'is starting'}."
    return Answer(message, f"/{quote(name)}/{REPORT}")


def _settings(form: Form) -> list[str]:
    lines = (line.strip() for line in form.settings.lstrip("\ufeff").splitlines())
    return [line.removeprefix("--set ") for line in lines if line]


ACTIONS: dict[str, Callable[[RunView, Form], Answer]] = {
    "steer": steer,
    "unpin": unpin,
    "reset": reset,
    "stop": stop,
    "pause": pause,
    "resume": resume,
    "edit-note": edit_note,
    "approve-note": approve_note,
    "branch": branch,
}
