"""A provider that refuses one conversation ends that; one that refuses all ends the run."""

import itertools

import pytest

from orchestrator.journal import events as e
from tests.external.rig import tiny
from tests.fakes import bash, call, http_error
from tests.harness import in_turn, wants_note, working

BAD = http_error(400, "Bad")
NO_CREDIT = http_error(402, "No credit")
OFFENCE = "echo FORBID''DEN"
LONG = {"budget": {"steps": 8}, "reset": {"steps": 9}}


def filtered(script):
    return lambda seen: http_error(400, "Filtered") if "FORBIDDEN" in seen.raw else script(seen)


def test_a_conversation_that_a_filter_refuses_is_reset(lab):
    status = lab.run(filtered(in_turn(OFFENCE)))
    first = status["instances"][0]
    assert (first["ended_by"], first["note_origin"]) == ("overflow", "code")
    assert status["state"] == "finished"
    assert "answered 400: Filtered." in lab.folder.log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, tiny()], ids=["built-in", "outside"])
def test_with_resets_off_the_work_goes_on_without_the_offending_summary(lab, keys):
    status = lab.run(filtered(in_turn("true", OFFENCE)), strategy="continue", **LONG, **keys)
    assert (status["reason"], len(status["instances"])) == ("budget_steps", 1)
    assert "answered 400: Filtered." in lab.events(e.Warned)[-1].text


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, tiny()], ids=["built-in", "outside"])
@pytest.mark.parametrize(("turn", "ending"), [(1, ("rejected", 3)), (2, ("budget_steps", 4))])
def test_resets_do_not_go_on_where_no_conversation_gets_a_second_reply(lab, keys, turn, ending):
    status = lab.run(working(lambda s: BAD if s.turn == turn else bash("true")), **LONG, **keys)
    assert (status["reason"], len(status["instances"])) == ending
    assert turn == 2 or "Bad. It refused 3 conversations in a row" in status["message"]


def test_refusals_with_work_between_them_do_not_add_up(lab):
    numbers = itertools.count(1)
    script = working(lambda seen: bash("true") if next(numbers) % 3 else BAD)
    keys = {"strategy": "keep-latest", "compact": {"steps": 1}, "budget": {"steps": 9}}
    assert lab.run(script, **keys)["reason"] == "budget_steps"


@pytest.mark.parametrize("strategy", ["memento", "continue"])
def test_a_refusal_of_the_first_request_after_a_resume_is_told_from_bad_settings(lab, strategy):
    lab.run(in_turn(OFFENCE, NO_CREDIT), strategy=strategy)
    threads = len(lab.events(e.ThreadOpened))
    lab.serve(lambda seen: BAD)
    assert lab.resume()["reason"] == "rejected"
    assert [opened.purpose for opened in lab.events(e.ThreadOpened)[threads:]] == ["judge"]
    lab.serve(filtered(working()))
    assert lab.resume()["reason"] == "budget_steps"


def test_bad_settings_do_not_cost_an_instance_its_note(lab):
    lab.run(lambda seen: NO_CREDIT if wants_note(seen) else bash("true"))
    lab.serve(lambda seen: BAD)
    assert lab.resume()["reason"] == "rejected"
    lab.serve()
    assert lab.resume()["instances"][0]["note_origin"] == "agent"


def test_a_judge_with_a_model_of_its_own_can_be_refused(lab):
    judge = {"model": "claude-sonnet-5-6", "outcome": True, "votes": 1}
    assert lab.run(filtered(in_turn(OFFENCE)), judge=judge)["reason"] == "budget_steps"
    assert any("A judge gave no answer" in warned.text for warned in lab.events(e.Warned))


def test_a_refused_sub_agent_is_not_said_to_be_out_of_context(lab):
    lab.run(filtered(in_turn(call("delegate", {"task": "Look."}), OFFENCE)), strategy="fold")
    assert "refused the sub-agent" in lab.provider.requests[-1].results[0]
    assert "Filtered" in lab.events(e.Warned)[-1].text
