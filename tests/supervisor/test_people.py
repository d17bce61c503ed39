"""A person steps in."""

import pytest

from orchestrator import InputError
from orchestrator.journal import events as e
from orchestrator.journal import inbox
from orchestrator.journal.writer import Journal
from orchestrator.supervisor import control
from tests.fakes import bash, call, http_error
from tests.harness import SCORE, VALUE, in_turn, note, wait_for, wants_note, working
from tests.processes import exit_code, spawn

ENDLESS = {"budget": {"time": "1h"}, "reset": {"every": "1h"}}
STEADY = working(lambda seen: bash("sleep 0.1"))


def command(*arguments):
    return exit_code(spawn(*arguments))


@pytest.mark.slow
def test_steer_reset_and_stop_reach_a_running_agent(lab):
    provider = lab.serve(STEADY)
    supervisor = spawn("run", lab.task(**ENDLESS))
    wait_for(lambda: len(provider.requests) > 1)
    assert command("steer", "run", "Try $(this) {{ once }}.") == 0
    assert command("steer", "run", "Never use numpy.", "--pin") == 0
    wait_for(lambda: "Never use numpy." in provider.requests[-1].raw)
    assert provider.requests[-1].raw.count("Try $(this) {{ once }}.") == 1

    assert command("reset", "run") == 0
    wait_for(lambda: "<note>" in provider.requests[-1].first and provider.requests[-1].turn)
    assert "Never use numpy." in provider.requests[-1].system
    assert "once }}" not in provider.requests[-1].raw

    assert command("stop", "run", "--wait") == 0
    status = lab.status()
    assert exit_code(supervisor) == 3
    assert (status["state"], status["reason"]) == ("stopped", "stop")
    ends = [(i["ended_by"], i["note_origin"]) for i in status["instances"]]
    assert ends == [("reset", "agent"), ("stop", "agent")]

    assert command("steer", "run", "Left overnight.") == 0
    count = len(provider.requests)
    assert len(lab.resume(f"budget.steps={status['spent']['steps'] + 1}")["instances"]) == 3
    assert provider.requests[count].turn == 0
    assert "Left overnight." in provider.requests[count].raw


def test_stop_does_not_wait_for_an_outage_to_end(lab):
    quota = http_error(429, "Later", headers={"retry-after": "3000"})
    lab.serve(lambda seen: quota if seen.turn or wants_note(seen) else bash("true"))
    supervisor = spawn("run", lab.task(**ENDLESS))
    wait_for(lambda: lab.events(e.Waiting))
    assert command("stop", "run") == 0
    assert exit_code(supervisor) == 3
    status = lab.status()
    assert (status["reason"], status["instances"][0]["note_origin"]) == ("stop", "code")


@pytest.mark.slow
def test_what_a_person_adds_to_a_note_survives_rewrites_until_they_remove_it(lab, monkeypatch):
    lab.run(budget={"steps": 2})
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", "sed -i '2i - The GPU is flaky.'")
    assert command("note", "run", "--edit") == 0
    assert lab.status()["instances"][0]["note_origin"] == "person"

    status = lab.resume("budget.steps=6")
    assert "The GPU is flaky." in lab.provider.requests[3].first
    assert status["instances"][2]["note"].endswith("## From the researcher\n- The GPU is flaky.")

    monkeypatch.setenv("EDITOR", r"printf 'caf\351' >")  # saved as Windows-1252
    assert "Save it as UTF-8" in lab.cli("note", "run", "--edit", code=2)

    monkeypatch.setenv("EDITOR", "sed -i /flaky/d")
    assert command("note", "run", "--edit") == 0
    assert "flaky" not in lab.resume("budget.steps=8")["instances"][3]["note"]
    assert "flaky" in lab.cli("note", "run", "--number", "2")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_note_that_is_saved_in_another_encoding_is_used_or_warned_of(lab, encoding):
    lab.run(budget={"steps": 2})
    file = lab.folder.note(1)
    file.write_text(file.read_text() + "Try the café.\n", encoding, newline="\r\n")
    lab.resume("budget.steps=3")
    is_used = "Try the café." in lab.provider.requests[3].first
    is_warned_of = any("Save it as UTF-8" in warned.text for warned in lab.events(e.Warned))
    assert (is_used, is_warned_of) == (encoding == "utf-16", encoding == "cp1252")


def test_odd_characters_in_an_agents_note_are_not_taken_for_a_persons_edit(lab):
    status = lab.run(lambda seen: note("A\n\ufeffB \uffff") if wants_note(seen) else bash("true"))
    assert [instance["note_origin"] for instance in status["instances"]] == ["agent", "agent"]
    assert not [warned for warned in lab.events(e.Warned) if "edits" in warned.text]


@pytest.mark.slow
def test_a_review_waits_off_the_clock_for_an_edit_an_approval_or_its_time_out(lab):
    provider = lab.serve()
    supervisor = spawn(
        "run", lab.task(note={"review": "1h"}, budget={"steps": 3}, reset={"steps": 1})
    )
    wait_for(lambda: lab.events(e.Waiting))
    assert len(provider.requests) == 2
    with lab.folder.note(1).open("a") as file:
        file.write("Check the units.\n")
    wait_for(lambda: len(lab.events(e.Waiting)) == 2)
    assert command("note", "run", "--approve") == 0
    assert exit_code(supervisor) == 0
    assert "Check the units." in provider.requests[2].first
    assert [i["note_origin"] for i in lab.status()["instances"]] == ["person", "agent", "agent"]

    lab.resume("budget.steps=4", "note.review=2s")
    _, _, timed_out = lab.events(e.Waiting)
    assert lab.off_the_clock(since=timed_out) > 1.9


@pytest.mark.parametrize("change", ["score.command=echo 9", "setup=true", "carry=[]"])
def test_resume_refuses_a_change_that_makes_scores_incomparable(lab, change):
    lab.run(in_turn(http_error(402, "No credit")), VALUE, score=SCORE)
    before = lab.folder.journal.read_bytes()
    with pytest.raises(InputError, match="comparable"):
        lab.resume("budget.steps=9", change)
    assert lab.folder.journal.read_bytes() == before


@pytest.mark.slow
def test_a_stopped_run_can_be_reset_and_a_pinned_rule_reaches_sub_agents(lab):
    script = in_turn("true", http_error(402, "No credit"), call("delegate", {"task": "HELP"}))
    lab.run(script, tools=["delegate"], reset={"steps": 9})
    assert command("steer", "run", "The new rule.", "--pin") == 0
    lab.resume("budget.steps=3")
    assert "The new rule." in next(s for s in lab.provider.requests if s.first == "HELP").system

    lab.serve(in_turn("true", http_error(402, "No credit")))
    lab.resume("budget.steps=5")
    assert command("reset", "run") == 0
    assert [i["ended_by"] for i in lab.resume()["instances"]][1:] == ["reset", "budget_steps"]


def test_a_stop_is_heeded_from_the_moment_that_the_lock_is_taken_and_not_before(lab):
    lab.run(in_turn(http_error(402, "No credit")))
    inbox.put(lab.folder, inbox.StopRun())
    with Journal(lab.folder) as journal:
        inbox.put(lab.folder, inbox.StopRun())
        control.read_inbox(journal)
    assert len(lab.events(e.RunEnding)) == 1
