"""The controls, through HTTP. test_in_browser.py presses them on a run that is running."""

import pytest

from orchestrator.journal import events as e
from orchestrator.journal import inbox
from orchestrator.lessons.lesson import new_candidate
from orchestrator.lessons.store import LessonStore
from tests.report.journals import write_journal
from tests.report.pages import MARKUP, words


def test_requests_to_a_run_that_is_not_running_wait_in_its_inbox(lab, site):
    lab.run(budget={"steps": 2})
    journal = lab.folder.journal.read_bytes()
    assert "when the run is resumed" in site.post("/run/steer", text=" Be brief.\r\n", pin=True)
    edited = lab.status()["instances"][0]["note"] + "\n- Try threads."
    site.post("/run/edit-note", number=1, text=edited.replace("\n", "\r\n"))
    assert "- Try threads.</textarea>" in site.get("/run/edit-note", number=1).text
    site.post("/run/approve-note", number=1)
    assert "Waiting for the run to resume Rule Be brief." in words(
        site.get("/run/report.html").text
    )
    assert "the new run would not have it" in site.get("/run/branch").text
    assert lab.folder.journal.read_bytes() == journal

    status = lab.resume("budget.steps=3")
    assert status["instances"][0]["note"] == edited
    assert [(x.text, x.pinned) for x in lab.events(e.Steered)] == [("Be brief.", True)]
    assert "Waiting for" not in words(site.get("/run/report.html").text)
    site.post("/run/unpin", text="Be brief.")
    assert list(inbox.waiting(lab.folder)) == [inbox.Unpin("Be brief.")]


def test_a_bad_form_says_why_and_asks_nothing_of_the_run(lab, site):
    folder = write_journal(lab.folder.path, steps=2)
    for action, fields, cause in [
        ("steer", {"text": " \n"}, "is empty"),
        ("steer", {"text": "x" * 20_001}, "Shorten it"),
        ("steer", {"text": ["x"]}, "$.text"),
        ("steer", {"txet": "x"}, "txet"),
        ("unpin", {"text": "x"}, "not pinned"),
        ("edit-note", {"number": 7, "text": "x"}, "has no note 7"),
        ("approve-note", {"number": 0}, "has no note 0"),
        ("reset", {"number": 1}, "not at work"),
        ("stop", {}, "not running"),
        ("pause", {}, "not running"),
        ("resume", {}, "raise the limit"),
        ("resume", {"settings": "\ufeffbudget.time=soon \r\n"}, "--set budget.time"),
        ("branch", {"point": "\0"}, "not text"),
        ("branch", {"name": "../elsewhere"}, "name"),
    ]:
        assert cause in site.post(f"/run/{action}", 400, **fields)
    site.post("/run/steer", 413, text="x" * (1 << 20))
    site.post("/run/delete", 404)
    site.post("/other/steer", 404, text="x")
    assert list(inbox.waiting(folder)) == []
    assert [path.name for path in lab.runs.iterdir()] == ["run"]


def test_a_resume_that_would_end_background_jobs_says_so_first(lab, site):
    journal = write_journal(lab.folder.path, steps=2).journal
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-4]))
    said = site.post("/run/resume", 400, settings="sandbox.env.DEBUG=1")
    assert "background jobs will end" in said


@pytest.mark.slow
def test_what_the_command_refuses_is_shown_in_its_own_words(lab, site):
    write_journal(lab.folder.path, steps=2)
    assert "nowhere.yaml" in site.post("/run/branch", 400, task=" nowhere.yaml ")


def test_lessons_are_approved_and_retired_only_in_a_store_that_a_run_names(lab, site):
    assert "No run here keeps lessons" in site.get("/lessons").text
    store = LessonStore(lab.root.resolve() / "lessons")
    old = new_candidate("A batch size of 64 trains fastest.", state="approved")
    new = new_candidate("A batch size of 128 trains fastest.")
    odd = new_candidate(MARKUP)
    store.add(old, new, odd)
    (store.path / "broken.md").write_text("no front matter")
    mine = {"store": str(store.path)}
    assert "No run in" in site.post("/approve-lesson", 400, lesson=new.id, **mine)

    lab.run(budget={"steps": 1}, lessons={"store": "./lessons", "propose": False})
    page = site.get("/lessons").text
    assert MARKUP not in page
    for shown in ["Awaiting review 2", "Approved 1", "broken.md", MARKUP]:
        assert shown in words(page)
    dialog = words(site.get("/approve-lesson", lesson=new.id, **mine).text)
    assert f"It may contradict this approved lesson {old.text}" in dialog
    site.post("/approve-lesson", lesson=new.id, supersedes=[old.id], **mine)
    site.post("/retire-lesson", lesson=odd.id, **mine)
    states = {lesson.id: lesson.state for lesson in store.read().lessons}
    assert states == {old.id: "retired", new.id: "approved", odd.id: "retired"}


def test_a_bad_address_is_explained_and_a_person_gets_a_page(lab, site):
    write_journal(lab.folder.path, steps=2)
    assert "whole number" in site.get("/run/stretch", 400, since="x").text
    assert "cannot be read" in site.get("/run/edit-note", 400, number="x").text
    page = site.client.get("/other/report.html", headers=site.allowed | {"Accept": "text/html"})
    assert page.status_code == 404
    assert "This page cannot be shown There is no run 'other'" in words(page.text)
