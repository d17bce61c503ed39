"""`status`, `logs`, `watch` and `shell`, on a run in this process."""

import re
import threading

import pytest
from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal import live_output
from orchestrator.runner.pause import pause_run
from tests.harness import SCORE, VALUE, in_turn, wait_for
from tests.report.journals import write_journal
from tests.terminal.rig import hold

FORGERY = r"printf '\033]0;title\007red\r2031-01-01 00:00:00  step 9\n'"


def printed(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def refusal(*arguments):
    error = CliRunner().invoke(app, arguments).exception
    assert isinstance(error, InputError)
    return str(error)


@pytest.mark.slow
def test_a_run_is_looked_at_while_it_works_and_once_it_is_paused(lab):
    steps = "echo 5 > value; score five", "echo 3 > value; score three", FORGERY
    lab.serve(in_turn(*steps, hold(lab, "echo epoch $((3+4))")))
    keys = {"score": SCORE, "budget": {"steps": 9, "instances": 4}, "reset": {"steps": 3}}
    run = threading.Thread(target=lab.run, kwargs={"files": VALUE, **keys}, daemon=True)
    run.start()
    try:
        wait_for(lambda: (lab.root / "held").exists() and live_output.read(lab.folder))
        status = printed("status", "run")
        assert re.search(r"now +(\(.*\) )?\$ echo epoch.*\n +\| epoch 7\n", status)
        assert re.search(r"budget used +4 of 9 steps, 2 of 4 instances\n", status)
        assert re.search(r"instance 2 used +1 of 3 steps, .* tokens of context", status)
        assert re.search(r"\n1 +steps +agent +3 .* 5 at attempt:1 +instance:1, attempt:1\n", status)

        assert lab.cli("shell", "run", "--", "cat", "value") == "3\n"
        assert [event.command for event in lab.events(e.ShellOpened)] == ["cat value"]
        follower = lab.start("logs", "run", "-f", "--instance", "2")
        watcher = lab.start("watch")
        assert "instance 2 starts" in follower.stdout.readline()
        assert "run  running, instance 2, best 5" in watcher.stdout.readline()
    finally:
        pause_run(lab.folder)
        run.join()

    followed = follower.stdout.read()
    assert "a person entered the sandbox to run: cat value" in followed
    assert "the run paused" in followed
    assert "score five" not in followed
    assert re.search(r"\nrun +paused +2 +4 ", watcher.stdout.read())
    assert (follower.wait(60), watcher.wait(60)) == (0, 0)
    for shown in (printed("status", "run"), printed("list"), lab.folder.report.read_text()):
        assert "paused" in shown
        assert not re.search(r"[>:] ?interrupted|  interrupted|was interrupted", shown)
    assert lab.status()["state"] == "interrupted"

    assert "no open lane 2" in refusal("shell", "run", "--lane", "2")
    assert "attempt:1" in refusal("shell", "run@attempt:70")
    assert "only one of" in refusal("shell", "run@best", "--at", "latest")
    assert lab.cli("shell", "run@attempt:1", "--", "cat", "value") == "5\n"

    transcript = lab.cli("logs", "run")
    assert re.search(r"step 1, .*\n(  .*\n)*  bash:\n    echo 5 > value; score five\n", transcript)
    assert "\n    red\n    2031-01-01 00:00:00  step 9\n" in transcript
    assert not re.search(r"[\x00-\x08\x0b-\x1f]", transcript)
    assert "It has had 2 instances" in lab.cli("logs", "run", "--instance", "3", code=2)


def test_logs_ends_quietly_when_its_reader_does(lab):
    write_journal(lab.folder.path, steps=200)
    logs = lab.start("logs", "run")
    assert "baseline: 9000" in logs.stdout.readline()
    logs.stdout.close()
    logs.stdout = None
    assert (logs.communicate(timeout=60)[1], logs.returncode) == ("", 0)


def test_a_damaged_run_does_not_hide_the_others(lab):
    write_journal(lab.runs / "whole", steps=2)
    with write_journal(lab.runs / "damaged", steps=2).journal.open("a") as journal:
        journal.write("not JSON\n")
    assert re.search(r"\ndamaged +unreadable .*\nwhole +finished ", printed("watch"))
    assert "is damaged" in printed("report")
    assert (lab.runs / "whole" / "report.html").exists()
