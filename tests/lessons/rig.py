"""Stores of lessons, and a model that proposes what a test decides."""

import json
from pathlib import Path

from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.lessons.store import LessonStore
from tests.fakes import say
from tests.harness import SCORE, VALUE, in_turn

TASK = {"files": VALUE, "score": SCORE, "lessons": {"store": "./lessons"}}
TWO_GAINS = ("echo 4 > value; score 'blocks of 64'", "echo 10 > value; score unrolled")


def wants_lessons(seen):
    return "End your answer with one JSON list" in seen.last


def proposal(text, attempts=(), kind="method", scope="task"):
    return {"kind": kind, "scope": scope, "attempts": [*attempts], "text": text}


def proposing(*proposals, work=None):
    """Answers as a chatty model does, and otherwise follows `work`."""
    work = work or in_turn(*TWO_GAINS)
    answer = f"Here is what I found [1].\n```json\n{json.dumps(proposals, indent=1)}\n```\nDone."
    return lambda seen: say(answer) if wants_lessons(seen) else work(seen)


def write_lesson(name, text, store="lessons", **keys):
    file = Path(store, f"{name}.md")
    file.parent.mkdir(parents=True, exist_ok=True)
    header = "".join(f"{key}: {value}\n" for key, value in ({"state": "approved"} | keys).items())
    file.write_text(f"---\n{header}---\n{text}\n")
    return file


def stored(store="lessons"):
    """The store's lessons, by their text."""
    return {lesson.text: lesson for lesson in LessonStore(Path(store)).read().lessons}


def files_of(store="lessons"):
    return {file.name: file.read_bytes() for file in Path(store).iterdir()}


def lessons(*arguments):
    """Run `orchestrate lessons ...` in this process."""
    result = CliRunner().invoke(app, ["lessons", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
