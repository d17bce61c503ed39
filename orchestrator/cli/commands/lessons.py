"""`lessons`, and the commands under it."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.commands import compare
from orchestrator.cli.options import AsJson, Detach, RunsDir, Sets, TaskFile
from orchestrator.cli.ui.console import complain, say, say_json, table, warn
from orchestrator.errors import InputError
from orchestrator.support.text import one_line

if TYPE_CHECKING:
    from orchestrator.lessons.lesson import Lesson
    from orchestrator.lessons.store import LessonStore, StoreContents

SUMMARY = "Review the lessons that runs propose, and test whether they help."
_USUAL_STORE = Path("lessons")

StoreDir = Annotated[
    Path,
    typer.Option(
        metavar="DIR", show_default=False, help="The folder of lessons. Default: ./lessons."
    ),
]
LessonId = Annotated[str, typer.Argument(metavar="ID", help="A lesson's id, or the start of it.")]
Scope = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TASK",
        help="The tasks that it is for: a name, a pattern like train-*, or all. Repeatable.",
    ),
]
Expires = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="When it expires: a date like 2027-03-01, 30d, or never."),
]


def list_lessons(as_json: AsJson = False, store: StoreDir = _USUAL_STORE) -> None:
    """List the lessons, with those that await review first."""
    lessons = sorted(_read(store).lessons, key=lambda x: (not x.awaits_review, not x.is_read))
    if as_json:
        say_json([lesson.as_data() for lesson in lessons])
        return
    rows = [
        (x.id, _state(x), x.kind, one_line(", ".join(x.scope), 24), one_line(x.text, 60))
        for x in lessons
    ]
    header = ("id", "state", "kind", "scope", "lesson")
    say(table([header, *rows]) if rows else f"There are no lessons in {store}.")


def show(
    ids: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ID", help="The lessons to print. Default: all that are not retired."
        ),
    ] = None,
    as_json: AsJson = False,
    store: StoreDir = _USUAL_STORE,
) -> None:
    """Print lessons in full, with their evidence and trials."""
    contents = _read(store)
    in_use = [lesson for lesson in contents.lessons if lesson.state != "retired"]
    lessons = [contents.find(name) for name in ids] if ids else in_use
    if as_json:
        say_json([lesson.as_data() for lesson in lessons])
        return
    if not lessons:
        say(f"There is no candidate or approved lesson in {store}.")
    for number, lesson in enumerate(lessons):
        say("\n" * bool(number) + _in_full(lesson, contents))


def add(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The lesson, in a sentence or two.")],
    kind: Annotated[
        str,
        typer.Option(
            "--kind", metavar="KIND", help="One of fact, method, dead-end and hypothesis."
        ),
    ] = "fact",
    scope: Scope = None,
    expires: Expires = None,
    store: StoreDir = _USUAL_STORE,
) -> None:
    """Add a lesson for review. By default it is for every task, and expires in 90 days."""
    stored = _store(store).add_by_hand(text, kind=kind, **_changes(scope, expires))
    if stored.state != "candidate":
        say(f"{stored.id} is there already, and is {_state(stored)}.")
    if not stored.is_read:
        say(
            f"{stored.id} is not read until you approve it: {_command(store, 'approve', stored.id)}"
        )


def approve(
    name: LessonId,
    supersedes: Annotated[
        list[str] | None,
        typer.Option(
            "--supersedes",
            "--supersede",
            metavar="ID",
            help="Retire this older lesson. Repeatable.",
        ),
    ] = None,
    scope: Scope = None,
    expires: Expires = None,
    store: StoreDir = _USUAL_STORE,
) -> None:
    """Let runs read a lesson, and show those that it may repeat or contradict."""
    from orchestrator.lessons.lesson import EVERY_TASK

    lesson = _store(store).approve(name, supersedes or (), **_changes(scope, expires))
    contents = _read(store)
    tasks = "every task" if EVERY_TASK in lesson.scope else ", ".join(lesson.scope)
    until = f" until {lesson.expires}" if lesson.expires else ""
    reach = "it has expired" if lesson.is_expired else f"new runs of {tasks} read it{until}"
    say(f"{lesson.id} is approved, and {reach}.\n{_indented(lesson.text)}")
    for old in supersedes or ():
        say(f"{contents.find(old).id} is retired.")
    if similar := _similar(lesson, contents):
        command = _command(store, "approve", lesson.id, "--supersedes", "ID")
        say("\n" + "\n".join(similar) + f"\n\nTo replace one of these: {command}")


def retire(
    name: LessonId,
    reason: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Why it is retired. This is kept in its file."),
    ] = None,
    store: StoreDir = _USUAL_STORE,
) -> None:
    """Reject a candidate, or stop a lesson from being read. Its file stays."""
    lesson = _store(store).retire(name, reason and one_line(reason, 300))
    say(f"{lesson.id} is retired, and no new run reads it.")


def trial(
    task: TaskFile,
    ids: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ID",
            help="The lessons to try. Default: the task's candidates and approved lessons.",
        ),
    ] = None,
    repeats: compare.Repeats = None,
    max_repeats: compare.MaxRepeats = None,
    jobs: compare.Jobs = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The comparison's name. Default: TASK-trial-ID."
        ),
    ] = None,
    max_cost: compare.MaxCost = None,
    gpus: compare.Gpus = None,
    rehearse: compare.Rehearse = False,
    dry_run: compare.DryRun = False,
    detach: Detach = False,
    as_json: AsJson = False,
    sets: Sets = None,
    store: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of lessons. Default: the task's.")
    ] = None,
    runs_dir: RunsDir = None,
) -> None:
    """Compare runs with and without a lesson, and record whether it helped."""
    background = compare.detach_if_asked(detach, dry_run, as_json)

    from orchestrator.comparison.lesson_trial import plan_trial, record_verdicts
    from orchestrator.comparison.plan import build
    from orchestrator.settings import load_settings

    request = build.CompareRequest(
        tasks=[task],
        settings=load_settings(runs_dir),
        sets=[*(sets or ()), *([f"lessons.store={store}"] if store else [])],
        repeats=repeats,
        max_repeats=max_repeats,
        name=name,
        rehearse=rehearse,
        jobs=jobs,
        gpus=() if gpus is None else build.parse_gpus(gpus),
        max_cost=None if max_cost is None else build.parse_cap(max_cost),
    )
    plan = plan_trial(request, ids or ())
    if conclusion := compare.carry_out(plan.request, dry_run, as_json, background):
        for line in record_verdicts(conclusion, plan.store):
            (complain if as_json else say)(line)
        raise typer.Exit(conclusion.exit_code)


COMMANDS: dict[str, Callable[..., None]] = {
    "list": list_lessons,
    "show": show,
    "add": add,
    "approve": approve,
    "retire": retire,
    "trial": trial,
}


def _store(path: Path) -> "LessonStore":
    from orchestrator.lessons.store import LessonStore

    return LessonStore(Path(os.path.expanduser(path)))


def _read(path: Path) -> "StoreContents":
    store = _store(path)
    contents = store.read()
    if not store.path.exists():
        warn(f"There is no folder {path}. Is --store right?")
    for why in contents.skipped:
        warn(f"A lesson was skipped: {why}")
    return contents


def _changes(scope: list[str] | None, expires: str | None) -> dict[str, object]:
    from orchestrator.lessons.lesson import parse_expiry

    changes: dict[str, object] = {"scope": ",".join(scope)} if scope else {}
    try:
        return changes if expires is None else changes | {"expires": parse_expiry(expires)}
    except ValueError as error:
        raise InputError(f"--expires: {error}.") from None


def _command(store: Path, *words: str) -> str:
    where = () if store == _USUAL_STORE else ("--store", str(store))
    return shlex.join(["orchestrate", "lessons", *words, *where])


def _state(lesson: "Lesson") -> str:
    is_expired = lesson.is_expired and lesson.state != "retired"
    return f"{lesson.state}, expired" if is_expired else lesson.state


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


def _similar(lesson: "Lesson", contents: "StoreContents") -> list[str]:
    from orchestrator.lessons.similar import similar_lessons

    return [
        f"It may {relation} {other.id} ({_state(other)}):\n{_indented(other.text)}"
        for relation, other in similar_lessons(lesson, contents.lessons)
    ]


def _in_full(lesson: "Lesson", contents: "StoreContents") -> str:
    rows = [
        ("state", _state(lesson) + (f" ({lesson.reason})" if lesson.reason else "")),
        ("kind", lesson.kind),
        ("scope", ", ".join(lesson.scope)),
        ("source", lesson.source),
        *(("evidence", line) for line in lesson.evidence),
        ("verified", str(lesson.verified or "never")),
        ("expires", str(lesson.expires or "never")),
        *(("trial", f"{t.verdict}, in {t.comparison}. {t.summary}") for t in lesson.trials),
        ("file", str(contents.files[lesson.id])),
    ]
    facts = table([(label, one_line(value, 1000)) for label, value in rows])
    return "\n".join([lesson.id, _indented(lesson.text), facts, *_similar(lesson, contents)])
