"""Waiting for a background job costs no requests, and holds up no limit."""

import threading

import pytest

from orchestrator.journal import events as e
from orchestrator.supervisor.instance import job_wait
from tests.external.rig import steps, tiny
from tests.fakes import call, say
from tests.harness import SCORE, VALUE, in_turn, wait_for

JOB = "nohup sh -c 'until [ -e go ]; do sleep 0.1; done; echo loss 0.25' > log 2>&1 &"
ENDLESS = "nohup sleep 600 > log 2>&1 &"
WILL_WAIT = say("The job is running. I will wait for it.")
WAITS = {
    "tool": call("wait", {"log": "log"}),
    "command": "wait-for --log log",
    "stop": WILL_WAIT,
}
KEYS = {"score": SCORE, "budget": {"steps": 3}, "reset": {"steps": 99}}
HASTY = {"sandbox": {"kind": "host", "command_timeout": "1s"}}


def is_waiting(lab):
    busy = [event.what for event in lab.events(e.Busy)]
    heartbeat = lab.folder.sandboxes / "lane-1/mail/waiting"
    return heartbeat.exists() or any(what.startswith("waiting for a job") for what in busy)


def while_waiting(lab, action):
    threading.Thread(target=lambda: wait_for(lambda: is_waiting(lab)) and action()).start()


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, tiny()], ids=["built-in", "outside"])
@pytest.mark.parametrize("score", [SCORE, SCORE | {"visible": False}], ids=["seen", "unseen"])
def test_an_agent_that_stops_is_woken_when_its_job_ends(lab, keys, score):
    while_waiting(lab, lambda: (lab.workspace / "go").touch())
    status = lab.run(in_turn(JOB, WILL_WAIT), VALUE, **KEYS | keys | {"score": score})
    assert "this has ended: `sh -c until" in steps(lab.provider)[2].last
    assert [instance["ended_by"] for instance in status["instances"]] == ["budget_steps"]
    assert lab.events(e.Idled) == []


@pytest.mark.slow
@pytest.mark.parametrize(("how", "keys"), [("tool", {}), ("command", {}), ("command", tiny())])
def test_a_wait_outlasts_the_command_timeout_and_is_working_time(lab, how, keys):
    job = "nohup sh -c 'sleep 5; echo loss 0.25' > log 2>&1 &"
    status = lab.run(in_turn(job, WAITS[how]), VALUE, **KEYS | HASTY | keys)
    assert "The end of log:\nloss 0.25" in steps(lab.provider)[2].last
    assert status["spent"]["seconds"] > 3


@pytest.mark.slow
@pytest.mark.parametrize("how", WAITS)
def test_a_reset_does_not_wait_for_a_wait(lab, how):
    script = in_turn(ENDLESS, *[WAITS[how]] * 2)
    keys = {"budget": {"steps": 99, "instances": 1}, "reset": {"every": "6s", "grace": "1h"}}
    status = lab.run(script, VALUE, **KEYS | keys)
    (instance,) = status["instances"]
    assert (instance["ended_by"], instance["note_origin"]) == ("time", "agent")
    assert "`sleep 600`" in instance["note"]
    assert how == "stop" or "ends soon" in lab.provider.requests[2].last


@pytest.mark.slow
@pytest.mark.parametrize("how", WAITS)
def test_a_message_and_a_stop_reach_a_waiting_agent(lab, how):
    lab.serve(in_turn(ENDLESS, *[WAITS[how]] * 2))
    lab.task(VALUE, **KEYS | {"budget": {"steps": 99}})
    run = lab.start("run", "task.yaml")
    wait_for(lambda: is_waiting(lab))
    lab.cli("steer", "run", "Try a smaller model.")
    wait_for(lambda: len(lab.provider.requests) == 3)
    assert "Try a smaller model." in lab.provider.requests[2].last
    lab.cli("stop", "run")
    assert (run.wait(60), lab.status()["reason"]) == (3, "stop")
    assert len(steps(lab.provider)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("job", [ENDLESS, "nohup sh -c 'while :; do :; done' > log 2>&1 &"])
def test_a_job_that_never_ends_is_waited_for_once(lab, monkeypatch, job):
    monkeypatch.setattr(job_wait, "LONGEST_WAIT", 3)
    lab.run(in_turn(job, WILL_WAIT, WILL_WAIT), VALUE, **KEYS | HASTY | {"budget": {"steps": 4}})
    assert "this is still running" in lab.provider.requests[2].last
    assert "The task is not finished" in lab.provider.requests[3].last


@pytest.mark.slow
def test_a_server_is_not_waited_for(lab, monkeypatch, in_docker):
    monkeypatch.setattr(job_wait, "SERVER_QUIET", 1)
    server = "nohup python3 -m http.server 0 --bind 127.0.0.1 > log 2>&1 &"
    lab.run(in_turn(server, say("It is up.")), VALUE, sandbox=in_docker, **KEYS)
    assert "The task is not finished" in lab.provider.requests[2].last


def test_a_task_that_is_done_does_not_wait_for_a_job(lab):
    script = in_turn(f"touch built; {ENDLESS}", say("Done."))
    assert lab.run(script, done="test -e built", reset={"steps": 99})["reason"] == "done"
