import subprocess

import pytest

from orchestrator.comparison.results.outcome import read_outcome
from orchestrator.journal import events as e
from orchestrator.runner.cleanup import leftovers
from tests.fakes import KEY, bash
from tests.harness import SCORE, VALUE, in_turn, wait_for
from tests.terminal.rig import Terminal

HOLD = bash("echo 6 > value; echo kept > ~/tool; touch held; exec sleep 600")


@pytest.fixture(params=["docker", "bubblewrap"])
def sandbox(request):
    is_docker = request.param == "docker"
    return request.getfixturevalue("in_docker") if is_docker else {"kind": request.param}


@pytest.mark.slow
def test_a_person_enters_the_live_sandbox_and_then_copies_of_it(lab, sandbox):
    lab.serve(in_turn("echo 5 > value; score five", HOLD))
    run = lab.start("run", lab.task(VALUE, score=SCORE, sandbox=sandbox))
    wait_for((lab.workspace / "held").exists)

    terminal = Terminal(lab, "shell", "run")
    terminal.expect("live sandbox")
    terminal.type(
        "echo value=$(cat value) sees=$(grep -lx sleep /proc/*/comm | wc -l | tr 1-9 y)\r"
    )
    terminal.expect("value=6 sees=y")
    terminal.resize(40, 77)
    terminal.type("until stty size | grep '40 7.'; do sleep 0.1; done\r")
    terminal.expect("40 77")
    terminal.type("sh -c 'echo waits=$((1+1)); exec sleep 600'\r")
    terminal.expect("waits=2")
    terminal.type("\x03")
    terminal.expect("^C")
    terminal.type("env > seen; ls /sys/class/net > nets; exit 9\r")
    assert terminal.exit_code() == 9
    assert KEY not in (lab.workspace / "seen").read_text()
    assert (lab.workspace / "nets").read_text().split() in ([], ["lo"])
    assert [event.command for event in lab.events(e.ShellOpened)] == [""]
    assert read_outcome(lab.folder).touched

    terminal = Terminal(lab, "shell", "run", "--", "sh", "-c", "echo inside; sleep 600")
    terminal.expect("inside")
    lab.cli("pause", "run")
    terminal.expect("no longer running")
    assert (terminal.exit_code(), run.wait(60)) == (1, 130)

    before = [x.what for x in leftovers(lab.runs)[lab.folder.path]], lab.events()
    piped = lab.start("shell", "run", "--", "cat value ~/tool -; rm value", stdin=subprocess.PIPE)
    assert piped.communicate("typed", timeout=120) == ("6\nkept\ntyped", "")
    assert lab.cli("shell", "run", "--at", "best", "--", "cat value; exit 3", code=3) == "5\n"
    assert (lab.workspace / "value").read_text() == "6\n"
    assert ([x.what for x in leftovers(lab.runs)[lab.folder.path]], lab.events()) == before
    assert not list(lab.folder.sandboxes.glob("shell-*"))
