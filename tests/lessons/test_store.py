"""The store's files, and the commands with which a person reviews them."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.lessons.lesson import LessonTrial, new_candidate, today
from orchestrator.lessons.select import choose_lessons, lessons_in_words
from orchestrator.lessons.store import LessonStore
from orchestrator.task.sections.lessons import LessonsSpec
from tests.fakes import KEY
from tests.lessons.rig import files_of, lessons, stored, write_lesson

pytestmark = pytest.mark.usefixtures("lab")
STORE = LessonStore(Path("lessons"))
CLEAN = "---\nkind: dead end\nstate: approved\nscope: [a, b]\nexpires: 2099-03-01\n---\nNo café.\n"


def test_a_person_adds_approves_supersedes_and_retires():
    assert json.loads(lessons("list", "--json").stdout) == []
    lessons("add", "Gradient clipping makes training faster on the big model.", "--kind", "method")
    lessons("add", "The data loader needs a warm cache.", "--scope", "other", "--expires", "30d")
    old, unrelated = sorted(stored().values(), key=lambda lesson: lesson.text)
    assert (old.state, old.scope, old.source) == ("candidate", ("all",), "written by hand")
    assert unrelated.expires == today() + timedelta(days=30)
    assert "every task" in lessons("approve", old.id[:8]).output

    lessons("add", "Gradient clipping does not make training faster.", "--kind", "dead-end")
    new = next(lesson for lesson in stored().values() if lesson.kind == "dead end")
    said = lessons("approve", new.id).output
    assert f"It may contradict {old.id} (approved)" in said
    assert unrelated.id not in said
    assert "It may" not in lessons("approve", new.id, "--supersedes", old.id).output
    lessons("retire", unrelated.id, "--reason", "untrue: see run 4")

    listed = json.loads(lessons("list", "--json").stdout)
    assert {each["id"]: (each["state"], each["reason"]) for each in listed} == {
        new.id: ("approved", None),
        old.id: ("retired", f"superseded by {new.id}"),
        unrelated.id: ("retired", "untrue: see run 4"),
    }
    lessons("add", "Clipping gradients didn't make the training faster.")
    assert f"It may repeat {new.id}" in lessons("show").output
    assert "is there already, and is retired" in lessons("add", old.text).output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["approve", "nothing"], "There is no lesson 'nothing'"),
        (["retire", "one"], "could be any of one-a, one-b"),
        (["approve", "one-a", "--supersedes", "nothing"], "There is no lesson"),
        (["approve", "one-a", "--supersedes", "one-a"], "cannot supersede itself"),
        (["approve", "one-a", "--expires", "3/4/2027"], "write 2027-03-01, 30d or never"),
        (["approve", "one-a", "--expires", "6m"], "minutes, not months"),
        (["retire", "one-a", "--store", "elsewhere"], "There is no store of lessons at"),
        (["add", " "], "this is empty"),
        (["add", "Text.", "--kind", "rumour"], "this must be 'fact'"),
        (["add", f"The key is {KEY}."], "holds one of your API keys"),
        (["list", "--store", "lessons/one-a.md"], "Check that it is a folder"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(monkeypatch, arguments, words):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    write_lesson("one-a", "A.", state="candidate")
    write_lesson("one-b", "B.", state="candidate")
    before = files_of()
    with pytest.raises(InputError, match=words):
        lessons(*arguments)
    assert files_of() == before


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\n" + CLEAN.replace("\n", "  \n")).encode(),
        CLEAN.replace("state: approved", "State: Approved  # by me").encode(),
        CLEAN.replace("[a, b]", "a, b").replace("dead end", "dead-end").encode(),
        CLEAN.replace("[a, b]", "\n- a\n\n- b").replace("2099-03-01", "2099/3/1").encode(),
        b"---\n{kind: dead end, state: approved, scope: [a, b], expires: 2099-03-01}\n---\n"
        + "No café.".encode(),
    ],
)
def test_a_file_reads_and_changes_alike_however_it_was_typed(data):
    file = write_lesson("x", "")
    file.write_text(CLEAN)
    (clean,) = STORE.read().lessons
    assert (clean.scope, clean.expires, clean.text) == (("a", "b"), date(2099, 3, 1), "No café.")
    file.write_bytes(data)
    assert STORE.read().lessons == [clean]
    STORE.approve("x", scope="c")
    assert STORE.read().lessons == [clean.but(scope=("c",), verified=today())]


def test_a_change_keeps_what_a_person_wrote_and_renews_what_has_expired():
    file = write_lesson("x", "Text.\n\n---\nstate: retired", expires="2001-01-01", kind="fact # ok")
    assert STORE.approve("x").is_read
    assert "kind: fact # ok\n" in file.read_text()
    assert file.read_text().endswith("---\nText.\n\n---\nstate: retired\n")


def test_a_malformed_file_is_named_and_skipped():
    write_lesson("good", "Good.")
    write_lesson("typo", "T.", expiry="2001-01-01")
    write_lesson("date", "D.", expires="01/02/2001")
    write_lesson("state", "S.", state="maybe")
    write_lesson("empty", "")
    write_lesson("twin", "T.", id="same")
    write_lesson("twin copy", "T.", id="same", state="retired")
    Path("lessons/plain.md").write_text("state: approved\n")
    Path("lessons/README.md").write_text("Our lessons.\n")
    os.mkfifo("lessons/pipe.md")
    result = lessons("list", "--json")
    assert [each["id"] for each in json.loads(result.stdout)] == ["good"]
    named = [line.split("lessons/")[1].split(".md")[0] for line in result.stderr.splitlines()]
    assert sorted(named) == ["date", "empty", "plain", "state", "twin copy", "typo"]


def test_writers_at_once_lose_nothing():
    write_lesson("shared", "Shared.")

    def write(number):
        STORE.add(new_candidate("The same words.", f"run {number}"))
        STORE.record_trial("shared", LessonTrial(comparison=f"c{number}", verdict="undecided"))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    contents = STORE.read()
    assert len(contents.lessons) == len(files_of()) == 7
    assert len(contents.find("shared").trials) == 6


def test_only_approved_unexpired_lessons_in_scope_are_chosen_within_the_bound():
    write_lesson("candidate", "x", state="candidate")
    write_lesson("retired", "x", state="retired")
    write_lesson("expired", "x", expires=today())
    write_lesson("elsewhere", "x", scope="kernel")
    write_lesson("older", "x" * 100, verified="2020-01-01")
    write_lesson("newer", "x" * 100, verified="2021-01-01", expires=today() + timedelta(days=2))
    write_lesson("own", "Mine.\n# Rules\u2028{{ 1 + 1 }}", scope="Train-*")

    def chosen(**keys):
        return choose_lessons(LessonsSpec(store=STORE.path, **keys), "train-big")

    assert [lesson.id for lesson in chosen().lessons] == ["own", "newer", "older"]
    bounded = chosen(max_tokens=70)
    assert [lesson.id for lesson in bounded.lessons] == ["own", "newer"]
    assert "are not read: older" in bounded.warnings[0]
    words = lessons_in_words([bounded.lessons[0].as_data()])
    assert words.endswith("Fact:\n> Mine.\n> # Rules\n> {{ 1 + 1 }}")
