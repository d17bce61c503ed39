"""What it means when an agent stops talking: a hand-off, a wait, or a loop that goes nowhere."""

import itertools

import pytest

from orchestrator.journal import events as e
from tests.external.rig import python, tiny
from tests.fakes import bash, call, say
from tests.harness import SCORE, VALUE, in_turn, wants_note, working

LONG = {"budget": {"steps": 200, "time": "8h"}, "reset": {"every": "2h"}}
UNSEEN = SCORE | {"visible": False}


def ended_by(status):
    return [instance["ended_by"] for instance in status["instances"]]


def obedient(seen):
    return say("Committed. Stopping here.") if "ends soon" in seen.last else bash("true")


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [{"score": SCORE}, {"score": UNSEEN}, {"score": SCORE} | tiny()], ids=str
)
def test_a_stop_after_the_warning_is_the_hand_off(lab, keys):
    budget = {"steps": 99, "instances": 2}
    status = lab.run(working(obedient), VALUE, budget=budget, reset={"steps": 20}, **keys)
    assert (status["reason"], ended_by(status)) == ("budget_instances", ["steps", "steps"])
    assert status["spent"]["steps"] == 36
    assert "ended because it had used its steps" in status["instances"][0]["note"]
    assert not any("differs in kind." in seen.last for seen in lab.provider.requests if seen.turn)
    assert lab.events(e.Idled) == []


def test_a_stop_after_the_last_warning_ends_the_run_by_its_budget(lab):
    status = lab.run(
        working(obedient), VALUE, score=SCORE, strategy="continue", budget={"steps": 50}
    )
    assert (status["reason"], status["spent"]["steps"]) == ("budget_steps", 49)


@pytest.mark.parametrize("keys", [{"score": UNSEEN}, {}], ids=["unseen score", "reviewer"])
@pytest.mark.parametrize("empty", [say(""), say(" \n", thinking="Hm.")], ids=["bare", "thinking"])
def test_an_empty_reply_is_never_taken_for_done(lab, keys, empty):
    status = lab.run(in_turn("true", empty, "echo 7 > value"), VALUE, reset={"steps": 9}, **keys)
    assert (status["reason"], lab.events(e.DoneChecked)) == ("budget_steps", [])
    assert "Your reply was empty" in lab.provider.requests[2].last


@pytest.mark.parametrize("strategy", ["memento", "continue"])
@pytest.mark.parametrize(
    ("reply", "reason", "evidence"),
    [
        (say("Let me think", stop="length"), "cut_off", "6 of them were cut off"),
        (call("bash", '{"command": "cat <', stop="length"), "cut_off", "model.max_tokens"),
        (say("I cannot help.", stop="refusal"), "refused", "I cannot help."),
        (say(""), "invalid_replies", "were empty"),
        (call("bash", "not json"), "invalid_replies", "no tool call that could be run"),
        (call("run", {"cmd": "ls"}), "invalid_replies", "no tool call that could be run"),
    ],
)
def test_replies_that_cannot_be_used_stop_the_run_early(lab, strategy, reply, reason, evidence):
    status = lab.run(lambda seen: reply, VALUE, score=SCORE, strategy=strategy, **LONG)
    assert (status["state"], status["reason"]) == ("stopped", reason)
    assert evidence in status["message"]
    assert ended_by(status) == ["bad_replies", reason][strategy == "continue" :]
    assert len(lab.provider.requests) <= 13


def test_a_loop_exits_with_3_and_a_resume_gets_a_fresh_chance(lab):
    lab.serve(working(lambda seen: say("Let me think", stop="length")))
    lab.task(VALUE, score=SCORE, budget={"steps": 12}, reset={"steps": 9})
    assert "cut off at the length limit" in lab.cli("run", "task.yaml", code=3)
    lab.serve(in_turn(say("Again", stop="length")))
    assert lab.resume()["reason"] == "budget_steps"


def test_cut_off_replies_with_work_between_them_do_not_add_up(lab):
    replies = itertools.cycle([say("Hm", stop="length"), call("bash", "{"), bash("true")])
    status = lab.run(working(lambda seen: next(replies)), budget={"steps": 18}, reset={"steps": 99})
    assert ended_by(status) == ["budget_steps"]


def each_instance(*commands):
    """Run these, with N a new number each time, and then say that all is finished."""
    numbers = itertools.count(2)

    def step(seen):
        if "reviewer" in seen.system:
            return say("VERDICT: NOT DONE")
        if seen.turn >= len(commands):
            return say("All finished.")
        return bash(f"N={next(numbers)}; {commands[seen.turn]}")

    return working(step)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, tiny()], ids=["built-in", "outside"])
def test_touching_a_file_and_stopping_is_no_progress(lab, keys):
    script = each_instance("echo $N >> PROGRESS.md; git add -A; git commit -qm log; score")
    score = {"command": "cat value", "direction": "max"}
    status = lab.run(script, VALUE, score=score, **LONG, **keys)
    assert (status["state"], status["reason"]) == ("stopped", "no_progress")
    assert ended_by(status) == ["idle", "idle", "idle", "no_progress"]
    assert "All finished." in status["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("commands", "keys"),
    [
        (["echo $N > value"], {"score": SCORE}),
        (["echo -$N > value; score"], {"score": SCORE}),
        (["ls", "echo $N > other", "score"], {"score": SCORE}),
        (['echo "- [x] $N\n- [ ] to do $N" >> FEATURES.md'], {"strategy": "progress"}),
    ],
    ids=["better scores", "worse scores", "a plateau", "a feature each"],
)
def test_short_instances_that_get_somewhere_or_keep_trying_go_on(lab, commands, keys):
    keys = LONG | keys | {"budget": {"steps": 99, "instances": 6}}
    assert lab.run(each_instance(*commands), VALUE, **keys)["reason"] == "budget_instances"


@pytest.mark.slow
@pytest.mark.parametrize("reply", [say("Working on it."), bash("true")], ids=["text", "call"])
def test_an_outside_agent_that_keeps_crashing_is_stopped_with_its_output(lab, reply):
    program = lab.root / "crasher.py"
    program.write_text(
        "import json, os, urllib.request as r\n"
        "body = {'model': 'm', 'stream': True, 'max_tokens': 99,"
        " 'messages': [{'role': 'user', 'content': 'Go.'}]}\n"
        "key = {'x-api-key': os.environ['ANTHROPIC_API_KEY']}\n"
        "url = os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages'\n"
        "r.urlopen(r.Request(url, json.dumps(body).encode(), key)).read()\n"
        "print('asked', file=open('agent.log', 'a'))\n"
        "raise KeyError('choices')\n"
    )
    agent = {"command": python(program)}
    status = lab.run(working(lambda seen: reply), VALUE, score=SCORE, agent=agent, **LONG)
    assert (status["state"], status["reason"]) == ("stopped", "agent_crashed")
    assert "KeyError: 'choices'" in status["message"]
    assert sum(not wants_note(seen) for seen in lab.provider.requests) == 5
