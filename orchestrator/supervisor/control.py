"""What a person can do to a run: stop it, reset it, steer it, and edit its notes."""

import asyncio
import time

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal import inbox
from orchestrator.journal.folder import Occupied, RunFolder
from orchestrator.journal.state.lane import Note
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.limits.triggers import lane_over
from orchestrator.support.files import write_whole
from orchestrator.support.templates import message
from orchestrator.support.text import one_line, printable
from orchestrator.support.units import rough_duration
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.limits import MAX_FILE_BYTES


def deliver(folder: RunFolder, request: inbox.Instruction, timeout: float = 10) -> bool:
    """Get a request into the journal: through the supervisor, or directly if there is none.

    False if it is still in the inbox, where it will be found.
    """
    name = inbox.put(folder, request)
    deadline = time.monotonic() + timeout
    while inbox.is_waiting(folder, name) and time.monotonic() < deadline:
        if folder.is_locked():
            time.sleep(0.05)
            continue
        try:
            with Journal(folder) as journal:
                read_inbox(journal)
        except Occupied:
            continue
    return not inbox.is_waiting(folder, name)


def find_pinned_rule(state: RunState, text: str) -> str:
    """The one rule that `text` is, numbers or is a part of. Raises InputError."""
    rules = list(dict.fromkeys(state.pinned))
    text = printable(text).strip()
    numbered = {str(number): rule for number, rule in enumerate(rules, 1)}
    if text in rules:
        return text
    if text in state.task.rules:
        raise InputError(
            "That rule is the task's own, and was not pinned. To remove it, list the rules that "
            "stay in `orchestrate resume RUN --set rules=[...]`."
        )
    if not rules:
        raise InputError("This run has no pinned rule.")
    if text in numbered:
        return numbered[text]
    found = [rule for rule in rules if text.casefold() in rule.casefold() and not text.isdigit()]
    if len(found) == 1:
        return found[0]
    problem = "More than one pinned rule fits" if found else "No pinned rule fits"
    listed = "".join(f"\n  {number}. {one_line(rule, 200)}" for number, rule in numbered.items())
    raise InputError(f"{problem}. Give the text or the number of one of these:{listed}")


def read_inbox(journal: Journal) -> None:
    state = journal.state
    for name, request in inbox.collect(journal.folder):
        match request:
            case _ if name in state.requests_seen:
                pass
            case inbox.Steer():
                journal.append(e.Steered(request.text, request.pinned, name))
            case inbox.Unpin() if request.text in state.pinned:
                stays = request.text in state.task.rules
                notice = "" if stays else message("notices", "unpinned", rule=request.text)
                journal.append(e.Unpinned(request.text, notice, name))
            case inbox.EditNote():
                _revise(journal, request.number, request.text, name)
            case inbox.OpenShell():
                journal.append(e.ShellOpened(request.command, name, lane=request.lane))
            # An older one was meant for an earlier supervisor.
            case inbox.StopRun() if inbox.left_at(name) > journal.opened_at:
                journal.append(e.RunEnding("stop"))
            case inbox.ResetNow():
                instance = state.instances[request.instance - 1]
                if instance.ended_by is None and instance.threads and state.task.reset.enabled:
                    journal.append(e.Triggered("reset", lane=instance.lane))


def _revise(journal: Journal, number: int, text: str, request: str | None = None) -> None:
    state = journal.state
    text = journal.redact(printable(text)).strip()
    instance = state.instances[number - 1]
    if instance.note is None:  # with resets off, a closing note lapses when the work goes on
        return
    if text == instance.note.text:
        journal.append(e.NoteApproved(number))
        return
    old = instance.note.text.splitlines()
    new = text.splitlines()
    added = [line for line in new if line not in old and line.strip() and line[:2] != "##"]
    kept = [line for line in state.person_lines if line in new or line not in old]
    write_whole(journal.folder.note(number), f"{text}\n".encode())
    journal.append(e.NoteEdited(number, text, tuple(dict.fromkeys(kept + added)), request))
    live = state.lanes[instance.lane].instance
    if added and live and live.ended_by is None:
        notice = message("notices", "note_edited", lines=added)
        journal.append(e.Noticed(notice, lane=instance.lane))


async def wait_for_note_review(log: LaneLog) -> None:
    """Before a note seeds an instance, take a person's edits; with note.review, wait for them."""
    note = log.state.note
    state = log.run_state
    review = log.task.note.review
    if note is None or not log.task.reset.enabled:
        return
    author = state.instances[note.number - 1]
    deadline = time.time() + (review or 0)
    problem = _adopt_file(log.journal, note)
    if review and not author.reviewed and not lane_over(state, log.state):
        how = f"`orchestrate note {log.folder.name} --edit` (or --approve)"
        log.record(e.Waiting(f"for a review of note {note.number}: {how}", review))
        while not author.reviewed and not state.ending and time.time() < deadline:
            await asyncio.sleep(0.2)
            if not author.reviewed:
                problem = _adopt_file(log.journal, note)
        if not author.reviewed and not state.ending:
            log.record(e.Busy(f"no review came in {rough_duration(review)}"))
            log.record(e.NoteApproved(note.number))
    if problem:
        log.record(e.Warned(f"The edits to note {note.number} were not used. {problem}"))


def _adopt_file(journal: Journal, note: Note) -> InputError | None:
    """Returns why a person's edits cannot be read."""
    file = journal.folder.note(note.number)
    try:
        if file.read_bytes() == f"{note.text}\n".encode():  # it is as it was written
            return None
        text = printable(read_text(file, MAX_FILE_BYTES)).strip()
    except OSError:
        return None
    except InputError as error:
        return error
    if text and text != note.text:  # an editor empties a file before it writes
        _revise(journal, note.number, text)
    return None
