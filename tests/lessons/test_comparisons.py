"""Trials of a lesson, and the frozen store of any other comparison."""

import json
import shutil

import pytest

from orchestrator.errors import InputError
from orchestrator.lessons.lesson import today
from tests.comparison.rig import Compared, write_task
from tests.fakes import bash
from tests.harness import working
from tests.lessons.rig import files_of, lessons, proposal, proposing, stored, write_lesson

STORE = {"lessons": {"store": "./lessons"}}


@pytest.mark.slow
def test_a_comparison_freezes_the_store_and_writes_nothing(lab):
    store = "source/lessons"
    write_lesson("known", "KNOWN.", store=store, expires="2099-01-01")
    write_lesson("waiting", "UNAPPROVED.", store=store, state="candidate")
    before = files_of(store)
    lab.serve(proposing(proposal("New."), work=working(lambda seen: bash("cat lessons/*"))))
    arms = {"none": {}, "with": {"lessons": {"store": store}}}
    write_task(lab, carry=[], compare={"arms": arms, "repeats": 1})
    Compared(lab)
    assert files_of(store) == before
    shutil.rmtree(store)
    write_lesson("later", "LATER.", store=store)
    assert Compared(lab, repeats=2).exit_code == 0
    assert sorted("KNOWN." in seen.first for seen in lab.provider.requests) == [0, 0, 1, 1]
    journals = "".join(file.read_text() for file in lab.runs.glob("trial/runs/*/journal.jsonl"))
    assert "UNAPPROVED" not in journals
    assert "LATER" not in journals
    assert [*files_of(store)] == ["later.md"]


def test_a_trial_is_refused_where_it_could_show_nothing(lab):
    write_task(lab)
    with pytest.raises(InputError, match="has no store of lessons"):
        lessons("trial", lab.file)
    with pytest.raises(InputError, match="no candidate or approved lesson"):
        lessons("trial", lab.file, "--store", "lessons")
    write_lesson("long", "word " * 100)
    write_task(lab, lessons={"store": "lessons", "max_tokens": 50})
    with pytest.raises(InputError, match="long does not fit"):
        lessons("trial", lab.file)


@pytest.mark.slow
def test_a_trial_records_its_verdicts_and_a_loser_stops_being_read(lab):
    write_lesson("good", "GOOD.", state="candidate", expires="2001-01-01")
    write_lesson("bad", "BAD.")
    write_lesson("other", "OTHER.")
    before = files_of()

    def step(seen):
        assert "OTHER." in seen.first
        return bash(f"echo {5 + 3 * ('GOOD.' in seen.first) - 3 * ('BAD.' in seen.first)} > value")

    lab.serve(working(step))
    write_task(lab, carry=[], **STORE)
    assert "with-other" in lessons("trial", lab.file, "--dry-run").output
    lessons("trial", lab.file, "bad", "--rehearse")
    assert files_of() == before

    trial = ["trial", lab.file, "good", "bad", "--jobs", 2]
    assert "recorded: undecided" in lessons(*trial).output
    assert stored()["BAD."].state == "approved"
    result = lessons(*trial, "--repeats", 5, "--json")
    assert len(json.loads(result.stdout)["runs"]) == 15
    good, bad = stored()["GOOD."], stored()["BAD."]
    assert [each.verdict for each in (*good.trials, *bad.trials)] == ["won", "lost"]
    assert (good.state, good.verified, good.is_expired) == ("candidate", today(), False)
    assert bad.state == "retired"
    assert "with-bad did worse than without" in lessons("show", "bad").output
    assert files_of()["other.md"] == before["other.md"]

    lessons("approve", "bad")  # a person overrules it, and the same verdict does not undo that
    write_lesson("good", "Reworded.")
    assert "Its text has changed since" in lessons(*trial).output
    assert (stored()["BAD."].state, stored()["Reworded."].trials) == ("approved", ())
