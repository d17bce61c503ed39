"""`budget.attempts` and `fork.flush: false`."""

import itertools
import signal

import pytest

import orchestrator
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.task.load.loader import load_task
from tests.fakes import bash
from tests.harness import SCORE, VALUE, working
from tests.processes import exit_code, spawn

KEEPING = {"lanes": 2, "at": ["25%"], "share": "25%", "flush": False}


def numbered(command):
    numbers = itertools.count(1)
    return working(lambda seen: bash(command.format(n=next(numbers))))


@pytest.mark.slow
def test_a_run_gets_exactly_its_attempts_across_resets_and_can_be_given_more(lab):
    script = numbered("echo {n}1 > value; score; echo {n}2 > value; score")
    status = lab.run(script, VALUE, score=SCORE, budget={"attempts": 3}, reset={"steps": 1})
    assert (status["state"], status["reason"]) == ("finished", "budget_attempts")
    assert [s.value for s in lab.events(e.Scored) if s.by == "agent"] == [11, 12, 21]
    assert "3 attempts" in lab.provider.requests[0].first
    assert any("without bound" in warning.text for warning in lab.events(e.Warned))
    assert lab.resume("budget.attempts=4")["spent"]["attempts"] == 4


def test_attempts_give_a_reset_period_by_default(lab):
    task = load_task(lab.task(VALUE, score=SCORE, budget={"attempts": 30}, reset={}))
    assert task.reset.attempts == 8


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"score": None, "budget": {"attempts": 3}}, "limit steps instead"),
        ({"score": SCORE | {"visible": False}, "budget": {"attempts": 3}}, "limit steps instead"),
        ({"fork": KEEPING}, "set reset.enabled: false"),
        ({"fork": KEEPING, "strategy": "continue", "agent": "pi"}, "cannot honour fork.flush"),
    ],
)
def test_what_cannot_work_is_refused(lab, keys, remedy):
    with pytest.raises(InputError, match=remedy):
        load_task(lab.task(VALUE, **{"score": SCORE} | keys))


def steps_remembered(lab):
    return [
        [int(line[5:]) for text in seen.results for line in text.split() if line[:5] == "step-"]
        for seen in lab.provider.requests
        if seen.tools
    ]


def keeping_task(lab):
    lab.serve(numbered("echo step-{n}; echo {n} > value"))
    keys = {"strategy": "continue", "carry": [], "fork": KEEPING, "budget": {"steps": 7}}
    return lab.task(VALUE, score=SCORE, **keys)


@pytest.mark.slow
def test_each_lane_goes_on_with_the_leaders_conversation_and_not_anothers(lab):
    keeping_task(lab)
    orchestrator.run(lab.file)
    assert steps_remembered(lab)[:5] == [[], [1], [1, 2], [1, 2], [1, 2, 4]]
    assert f"workspace is {lab.folder.workspace(2)}" in lab.provider.requests[2].last


@pytest.mark.slow
def test_the_conversation_is_kept_after_a_crash_as_a_lane_starts(lab):
    keeping_task(lab)
    assert exit_code(spawn("run", ".", crash_at=("before:thread_opened", 2))) == -signal.SIGKILL
    lab.resume()
    assert steps_remembered(lab)[:5] == [[], [1], [1, 2], [1, 2], [1, 2, 4]]
