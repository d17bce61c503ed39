"""A run's limits and results, in words."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.cli.ui.console import table
from orchestrator.journal.confirmation import Confirmation, describe_scores
from orchestrator.journal.describe import describe_refusal, describe_state
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import list_points
from orchestrator.journal.status import Status
from orchestrator.lessons.review import awaiting_in_words, awaiting_review
from orchestrator.support.text import one_line, plural
from orchestrator.support.units import (
    format_score,
    format_size,
    limits_in_words,
    rough_count,
    rough_duration,
    rough_money,
    rough_size,
)
from orchestrator.task.schema import Task

REHEARSAL = "REHEARSAL: a scripted stand-in, not a model. It says nothing about any strategy."


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def limits(task: Task) -> str:
    """The limits in effect, so that a mistaken one is seen at the start."""
    reset = task.reset
    resets = limits_in_words(**reset.limits)
    resets = (
        " or ".join(filter(None, [resets, "a full context window"])) if reset.enabled else "never"
    )
    return table([("budget", limits_in_words(**dict(task.budget))), ("reset at", resets)])


def spending(status: Status) -> str:
    spent = status.spent
    return (
        f"{rough_duration(spent.seconds)} of work, {plural(spent.steps, 'step')}, "
        f"{rough_count(spent.tokens)} tokens, {rough_money(spent.cost)}"
    )


def _confirmation_rows(confirmation: Confirmation) -> list[tuple[str, str]]:
    rows = [("best again", describe_scores(confirmation.best))]
    if confirmation.verdict:
        rows.append(("baseline again", describe_scores(confirmation.baseline)))
        rows.append(("verdict", confirmation.verdict))
    return rows


def _disk(status: Status) -> str:
    cap = status.disk.max_size
    return (
        f"{rough_size(status.disk.snapshots)} of snapshots "
        f"({f'max_size {format_size(cap)}' if cap else 'no max_size'}), "
        f"{rough_size(shutil.disk_usage(status.folder).free)} free"
    )


def summary(status: Status, folder: RunFolder, first: Sequence[tuple[str, str]] = ()) -> str:
    rows = [
        *first,
        ("spent", f"{spending(status)}, in {plural(len(status.instances), 'instance')}"),
    ]
    if status.best is not None:
        baseline = format_score(status.baseline)
        rows.append(
            ("best", f"{format_score(status.best)} (baseline {baseline}), at {status.best_point}")
        )
    if status.confirmation:
        rows += _confirmation_rows(status.confirmation)
    if status.answer:
        rows.append(("answer", one_line(status.answer, 300)))
    if status.lessons and (awaiting := awaiting_review(status)):
        store = shlex.quote(short(Path(str(status.lessons.store))))
        show = f"orchestrate lessons show --store {store}"
        rows.append(("lessons", f"{awaiting_in_words(len(awaiting))}: {show}"))
    for refusal in status.refusals:
        why = describe_refusal(refusal.category, refusal.explanation)
        rows.append(("refused", one_line(plural(refusal.count, "time") + why, 300)))
    if status.parent:
        rows.append(("from", f"{status.parent.name}@{status.parent.point}"))
    if status.points:
        rows.append(("points", list_points(status.points)))
    rows.append(("disk", _disk(status)))
    paths = {
        "best files": folder.best,
        "workspace": folder.workspace(),
        "notes": folder.note(1).parent,
        "report": folder.report,
        "output": folder.output,
    }
    rows += [(label, short(path)) for label, path in paths.items() if path.exists()]
    resume = f"orchestrate resume {shlex.quote(short(folder.path))}"
    if status.reason and status.reason.startswith("budget") and not status.rehearsal:
        rows.append(("to go on", f"{resume} --set {status.reason.replace('_', '.')}=MORE"))
    elif status.reason == "rejected":
        rows.append(("to go on", f"fix the cause, adding --set for a change to the task: {resume}"))
    elif status.state == "failed" and not status.spent.tokens:
        rows.append(("to go on", f"fix the task and `run` it again; or, to retry it: {resume}"))
    elif status.reason in ("until", "night_budget"):
        rows.append(("to go on", f"wait for the schedule; or, without its limits: {resume}"))
    elif status.state not in ("running", "finished"):
        rows.append(("to go on", resume))
    lines = [f"{status.name} {describe_state(status.state, status.reason)}.", table(rows)]
    return "\n".join([*lines, REHEARSAL] if status.rehearsal else lines)
