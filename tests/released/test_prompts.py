"""A user's own prompts. Each prints every variable, as <own-NAME>, and includes shipped ones."""

import re
import shutil

import pytest

from tests.fakes import bash
from tests.harness import note
from tests.released.archives import same_status, unpack

GOAL = "Make it better."
OF_THE_TASK = {
    "goal": GOAL,
    "briefing": "briefed",
    "baseline": "1",
    "target": "90",
    "direction": "",
    "checklist": "TODO.md",
    "machine": "",
    "person_lines": "False",
    "unseen": "False",
    "wants_answer": "False",
    "reviewed": "False",
    "network": "False",
    "resets": "True",
    "restores": "True",
    "carries_note": "True",
    "score.command": "cat value",
    "score.direction": "maximize",
    "score.is_secret": "False",
    "score.where": "clean",
    "score.artifacts": "",
    "score.editable": "value",
    "score.protect": "",
    "done.command": "test $(cat value) -ge $(cat $GRADER/least)",
}


def script(seen):
    return note() if "<own>note</own>" in seen.last else bash("echo 2 > value")


def values(text, prompt):
    assert f"<own>{prompt}</own>" in text
    return dict(re.findall(r"<own-([\w.]+)>(.*?)</own-\1>", text, re.DOTALL))


def check_instance(lab, step, closing, prompt):
    """The two requests of an instance. One that is not the first follows a note and a 2."""
    is_first = prompt == "first"
    for found in (values(step.system, "system"), values(step.first, prompt)):
        assert {key: found[key] for key in OF_THE_TASK} == OF_THE_TASK
        assert found["workdir"] == str(lab.workspace)
        assert found["done.hidden"].endswith("grader")
        assert "1" in found["limits"]
        assert found["best"] == ("1" if is_first else "2")
        assert found["note_origin"] == ("" if is_first else "agent")
        assert ("Tried things." in found["note"]) != is_first
        assert GOAL in found["included"]
        assert "briefed" in found["included"]
    assert "Be kind." in step.system

    found = values(closing.last, "note")
    assert (found["goal"], found["sections"]) == (GOAL, "Strategies,Failures,Performance")
    assert int(found["words"]) > 0
    assert ("Tried things." in found["inherited"]) != is_first
    assert "Failures" in found["included"]


def test_a_stored_run_goes_on_with_its_own_copies(lab):
    unpack(lab, "prompts")
    same_status(lab)
    shutil.rmtree(lab.root / "prompts")
    provider = lab.serve(script)
    assert lab.resume("budget.steps=2")["reason"] == "budget_steps"
    check_instance(lab, *provider.requests, "instance")


@pytest.mark.slow
def test_a_new_run_takes_the_same_task_and_prompts(lab):
    unpack(lab, "prompts")
    shutil.rmtree(lab.runs)
    provider = lab.serve(script)
    lab.cli("run", "task.yaml", "--set", "budget.steps=2")
    check_instance(lab, *provider.requests[:2], "first")
    check_instance(lab, *provider.requests[2:], "instance")


@pytest.mark.parametrize(
    ("own", "shipped"), [("first", "instance"), ("first", "system"), ("system", "first")]
)
def test_an_own_prompt_includes_one_that_it_could_have_replaced(lab, own, shipped):
    (lab.root / "mine.j2").write_text(f'<own-text>{{% include "{shipped}.j2" %}}</own-text>')
    lab.run(budget={"steps": 1}, prompts={own: "mine.j2"})
    seen = lab.provider.requests[0]
    assert re.search(r"<own-text>\s*[^<\s]", seen.system + seen.first)
