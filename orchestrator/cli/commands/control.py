"""`pause`, `stop`, `reset`, `steer` and `note`: a person steps in."""

import os
import shlex
import subprocess
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.options import RunName, RunsDir, locate, locate_comparison
from orchestrator.cli.ui.console import say
from orchestrator.errors import InputError

if TYPE_CHECKING:
    from orchestrator.journal.folder import RunFolder
    from orchestrator.journal.inbox import Instruction


def pause(run: RunName, runs_dir: RunsDir = None) -> None:
    """Pause a run or a comparison at once, as Ctrl-C does. Nothing is lost."""
    from orchestrator.cli.ui.summary import short
    from orchestrator.journal.describe import describe_state
    from orchestrator.journal.reader import JournalReader
    from orchestrator.journal.status import read_status
    from orchestrator.runner.pause import pause_run

    if comparison := locate_comparison(run, runs_dir):
        paused = "is paused. The same `orchestrate compare` command resumes it."
        say(f"{comparison.name} {paused if pause_run(comparison) else 'is not running.'}")
        return
    folder = locate(run, runs_dir)
    if not pause_run(folder):
        say(f"{folder.name} is not running.")
        return
    status = read_status(folder)
    if status.state != "interrupted":  # it came to an end first
        say(f"{folder.name} {describe_state(status.state, status.reason)}.")
    elif folder.comparison:
        say(
            f"{folder.name} is paused, and the comparison's other runs go on. "
            "The same `orchestrate compare` command resumes it.\n"
            f"To pause them all: orchestrate pause {shlex.quote(short(folder.comparison))}"
        )
    else:
        resume = f"orchestrate resume {shlex.quote(short(folder.path))}"
        say(f"{folder.name} is paused. To go on: {resume}")
        if JournalReader(folder.journal, skim=True).read().task.schedule:
            say("A scheduler that is running leaves it alone until the task's next start.")


def stop(
    run: RunName,
    wait: Annotated[bool, typer.Option("--wait", help="Return only once it has stopped.")] = False,
    runs_dir: RunsDir = None,
) -> None:
    """Have the agent write its note, and stop the run. `resume` goes on from that note."""
    from orchestrator.journal.inbox import StopRun

    folder = locate(run, runs_dir)
    if not folder.is_locked():
        say(f"{folder.name} is not running.")
        return
    _deliver(folder, StopRun(), f"{folder.name} will stop, once any note is written.")
    if wait:
        while folder.is_locked():
            time.sleep(0.2)
        say(f"{folder.name} has stopped.")


def reset(run: RunName, runs_dir: RunsDir = None) -> None:
    """Have the agent write its note now, wipe its context, and start a new instance."""
    from orchestrator.journal.inbox import ResetNow
    from orchestrator.journal.reader import replay

    folder = locate(run, runs_dir)
    when = "now" if folder.is_locked() else "when the run is resumed"
    state = replay(folder.journal)
    if not state.task.reset.enabled:
        raise InputError(f"{folder.name} has resets off. To tell its agent something, use `steer`.")
    working = [i.number for i in state.instances if i.ended_by is None]
    for number in working:
        _deliver(folder, ResetNow(number), f"Instance {number} will be reset {when}.")
    if not working:
        say("No instance is working, so there is nothing to reset. The next one starts afresh.")


def steer(
    run: RunName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to tell the agent.")] = "",
    pin: Annotated[
        bool,
        typer.Option("--pin", help="Also give the message to every later instance, as a rule."),
    ] = False,
    unpin: Annotated[
        bool,
        typer.Option(
            "--unpin", help="Remove a pinned rule. TEXT is the rule, a part of it, or its number."
        ),
    ] = False,
    runs_dir: RunsDir = None,
) -> None:
    """Send the agent a message, which it gets before its next step."""
    from orchestrator.journal.inbox import Steer, Unpin, checked_text
    from orchestrator.journal.reader import JournalReader
    from orchestrator.supervisor.control import find_pinned_rule

    folder = locate(run, runs_dir)
    if pin and unpin:
        raise InputError("Give either --pin or --unpin, not both.")
    if unpin:
        rule = find_pinned_rule(JournalReader(folder.journal, skim=True).read(), text)
        _deliver(folder, Unpin(rule), f"This rule is no longer pinned: {rule}")
        return
    when = "before its next step" if folder.is_locked() else "when the run is resumed"
    later = (
        ", and every later instance will have it as a rule"
        if pin
        else ". The next reset wipes it; a message with --pin outlasts resets"
    )
    _deliver(folder, Steer(checked_text(text), pin), f"The agent will get it {when}{later}.")


def note(
    run: RunName,
    number: Annotated[
        int | None,
        typer.Option(metavar="N", help="Use the note of instance N. Default: the latest."),
    ] = None,
    edit: Annotated[
        bool,
        typer.Option("--edit", help="Open the note in $EDITOR. Later notes keep what you add."),
    ] = False,
    approve: Annotated[
        bool,
        typer.Option(
            "--approve", help="Accept the note as it is, in a run that is waiting for your review."
        ),
    ] = False,
    runs_dir: RunsDir = None,
) -> None:
    """Print or edit a run's latest note."""
    from orchestrator.journal.inbox import EditNote
    from orchestrator.journal.reader import replay

    folder = locate(run, runs_dir)
    notes = {i.number: i.note for i in replay(folder.journal).instances if i.note}
    chosen = notes.get(max(notes, default=0) if number is None else number)
    if chosen is None:
        has = (
            f"It has notes {', '.join(map(str, notes))}."
            if notes
            else "The first is due at a reset."
        )
        raise InputError(f"{folder.name} has no such note yet. {has}")
    if edit or approve:
        text = _edited(chosen.text, folder.inner / "note-draft.md") if edit else chosen.text
        saved = "is unchanged" if text == chosen.text else "is saved"
        _deliver(folder, EditNote(chosen.number, text), f"Note {chosen.number} {saved}.")
    else:
        say(chosen.text)


def _edited(text: str, draft: Path) -> str:
    from orchestrator.journal.inbox import checked_text
    from orchestrator.task.text_file import read_text
    from orchestrator.task.yaml.limits import MAX_FILE_BYTES

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    draft.write_text(f"{text}\n", "utf-8")
    try:
        if subprocess.run(f"{editor} {shlex.quote(str(draft))}", shell=True).returncode:
            raise InputError(f"{editor} failed, so the note is unchanged. Check $EDITOR.")
        return checked_text(read_text(draft, MAX_FILE_BYTES))
    except InputError as error:
        raise InputError(f"{error}\nWhat you saved is in {draft}.") from None


def _deliver(folder: "RunFolder", request: "Instruction", success: str) -> None:
    from orchestrator.supervisor.control import deliver

    say(
        success
        if deliver(folder, request)
        else "The run is busy, and will act on this when it can."
    )
