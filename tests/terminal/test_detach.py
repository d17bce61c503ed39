import os
import signal

import pytest

from orchestrator.journal import events as e
from tests.harness import SCORE, VALUE, in_turn, wait_for
from tests.terminal.rig import hold


def test_a_detached_run_outlives_a_hangup_pauses_and_resumes(lab, detached):
    lab.serve(in_turn(hold(lab), "echo late"))
    said = detached.start("run", lab.task(VALUE, score=SCORE, budget={"steps": 2}))
    assert "baseline: 1" in said
    assert "runs/run/output.log" in said
    supervisor = detached.processes[-1]
    assert os.getsid(supervisor.pid) == supervisor.pid
    supervisor.send_signal(signal.SIGHUP)
    wait_for((lab.root / "held").exists)
    assert "already has a supervisor" in lab.cli("resume", "run", "--detach", code=2)
    assert lab.status()["state"] == "running"

    assert "run is paused" in lab.cli("pause", "run")
    status = lab.status()
    assert (status["state"], status["reason"]) == ("interrupted", "signal")
    assert not lab.events(e.NoteWritten)

    detached.start("resume", "run")
    detached.wait()
    assert lab.status()["reason"] == "budget_steps"
    log = lab.folder.output.read_text()
    assert log.index("baseline: 1") < log.index("run paused") < log.index("$ echo late")
    assert "run finished" in log


def test_a_start_that_fails_does_so_in_the_terminal(lab):
    assert "nowhere.yaml" in lab.cli("run", "nowhere.yaml", "--detach", code=2)
    task = lab.task(score=SCORE | {"command": "echo broken; exit 7"})
    said = lab.cli("run", task, "--rehearse", "--detach", code=2)
    assert "broken" in said
    assert "background" not in said


@pytest.mark.slow
def test_a_rejected_key_ends_as_it_does_in_the_foreground(lab):
    lab.serve()
    env = {"ANTHROPIC_API_KEY": "sk-wrong-0123456789"}
    said = lab.cli("run", lab.task(), "--detach", env=env, code=1)
    assert "ANTHROPIC_API_KEY" in said
