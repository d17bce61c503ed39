import os
import pty
import re
import select
import signal
import sys

import pytest

from orchestrator.cli.ui.progress import follow
from tests.fakes import bash
from tests.harness import SCORE, VALUE, in_turn, wait_for
from tests.report.journals import write_journal


def held_run(lab):
    """A run whose second step lasts until the file `go` appears."""
    hold = bash(f"touch {lab.root}/held; until [ -e {lab.root}/go ]; do sleep 0.05; done")
    lab.serve(in_turn("echo early", hold, "echo late"))
    run = lab.start("run", lab.task(budget={"steps": 3}))
    wait_for((lab.root / "held").exists)
    return run


@pytest.mark.slow
def test_watch_shows_the_recent_past_then_follows_the_run_to_its_end(lab):
    held_run(lab)
    watch = lab.start("watch", "run")
    assert any("$ echo early" in line for line in watch.stdout)
    (lab.root / "go").touch()
    rest = watch.stdout.read()
    assert rest.count("$ echo late") == 1
    assert "run finished, because the step budget is spent" in rest
    assert watch.wait(60) == 0


@pytest.mark.slow
def test_a_closed_pipe_ends_watch_and_not_the_run(lab):
    run = held_run(lab)
    watch = lab.start("watch", "run")
    watch.stdout.readline()
    for process in (run, watch):
        process.stdout.close()
        process.stdout = None
    assert lab.cli("steer", "run", "Something to print.")
    assert (watch.wait(60), run.poll()) == (0, None)
    (lab.root / "go").touch()
    assert run.wait(60) == 0


@pytest.mark.slow
def test_on_a_terminal_watch_draws_the_panel_and_ctrl_c_leaves_the_run_going(lab):
    run = held_run(lab)
    screen, terminal = pty.openpty()
    env = {"TERM": "xterm", "COLUMNS": "100"}
    watch, drawn = lab.start("watch", "run", stdout=terminal, env=env), bytearray()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            drawn.extend(os.read(screen, 65536))
        return text.encode() in drawn

    wait_for(lambda: shows("2 of 3") and shows("$ touch"))
    watch.send_signal(signal.SIGINT)
    wait_for(lambda: shows("No longer watching"))
    assert watch.wait(60) == 130
    assert shows("\x1b[?25h")  # the cursor is back
    os.close(screen)
    os.close(terminal)
    (lab.root / "go").touch()
    assert run.wait(60) == 0


@pytest.mark.slow
def test_an_agent_cannot_colour_a_poor_score_as_a_new_best(lab, monkeypatch, capsys):
    script = in_turn("echo 5 > value; score good", "echo 2 > value; score 'poor (new best)'")
    lab.run(script, VALUE, score=SCORE, budget={"steps": 2}, carry=[])
    for name, value in {"TERM": "xterm", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    follow(lab.folder)
    assert re.findall(r"\x1b\[32m +score: (\d)", capsys.readouterr().out) == ["5"]


def test_watching_a_long_run_that_was_killed_shows_its_last_lines_and_returns(lab):
    journal = write_journal(lab.folder.path, steps=200).journal
    os.truncate(journal, journal.stat().st_size - 5)
    shown = lab.cli("watch", "run")
    assert "make target-200" in shown
    assert "make target-100" not in shown
    assert "its supervisor was killed" in shown
