"""`schedule` and `run --at`, as a user types them."""

import plistlib
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.schedule.load import check_ready
from orchestrator.schedule.service import systemd_unit
from orchestrator.task.load.loader import load_task
from tests.fakes import KEY
from tests.harness import SCORE, wait_for
from tests.processes import exit_code, spawn
from tests.schedule.rig import ONE_STEP


def test_next_merges_the_coming_starts_and_needs_no_key(lab, nights):
    files = nights.task("a"), nights.task("b", schedule={"cron": "0 10 * * *"})
    rows = [line.split() for line in lab.cli("schedule", *files, "--next", 4).splitlines()]
    starts = [datetime.fromisoformat(start) for start, _ in rows]
    assert starts == [starts[0] + timedelta(hours=12 * n) for n in range(4)]
    assert {(start.hour, row[1]) for start, row in zip(starts, rows, strict=True)} == {
        (22, "a"),
        (10, "b"),
    }
    assert not lab.runs.exists()


def test_what_would_fail_at_night_is_refused_in_the_evening(lab, nights):
    keyless = nights.task("a")
    twin = lab.root / "twin.yaml"
    twin.write_text(keyless.read_text())
    said = lab.cli("schedule", keyless, twin, lab.task(), code=2)
    for problem in ("ANTHROPIC_API_KEY", "are both named a", "has no schedule"):
        assert problem in said


def test_the_evening_asks_for_the_keys_that_a_run_would(lab, nights, monkeypatch):
    monkeypatch.setenv("LOGIN", "a-login-and-no-key")
    direct = {"agent": {"name": "pi", "login": "LOGIN"}, "score": SCORE}
    check_ready(load_task(nights.task(sandbox={"kind": "host", "network": True}, **direct)))
    lab.serve()
    judge = {"model": {"name": "claude-sonnet-5-6", "api_key_env": "JUDGE_KEY"}}
    with pytest.raises(InputError, match="JUDGE_KEY"):
        check_ready(load_task(nights.task(judge=judge)))


@pytest.mark.slow
def test_a_service_runs_the_same_command_and_holds_no_key(lab, nights):
    lab.serve()
    flags = ["--set", "goal=<50% of $HOME>", "--jobs", 1, "--service", "launchd"]
    process = lab.start("schedule", nights.task().name, *flags)
    printed, warnings = process.communicate()
    assert process.returncode == 0, warnings
    assert KEY not in warnings
    job = plistlib.loads(printed.encode())
    assert KEY not in printed
    assert Path(job["WorkingDirectory"]) == lab.root
    assert "--set=goal=<50% of $HOME>" in job["ProgramArguments"]
    command = [*job["ProgramArguments"], "--next", "1"]
    (lab.root / "source/typer.py").write_text("print('a file of the user, imported by mistake')")
    start = subprocess.run(command, cwd=lab.root / "source", capture_output=True, text=True).stdout
    assert datetime.fromisoformat(start.strip()).hour == 22


def test_a_service_that_would_lack_its_key_is_warned_of(lab, nights):
    command = ("schedule", nights.task(model={"name": "m", "api_key_env": "MINE"}), "--service")
    assert f"warning: {command[1]}: There is no key" in lab.cli(*command, "systemd")
    assert "will not see MINE" in lab.cli(*command, "systemd", env={"MINE": KEY})
    (lab.root / ".env").write_text(f"MINE={KEY}")
    assert "warning" not in lab.cli(*command, "systemd", env={"MINE": KEY})


def test_a_service_that_would_use_another_engine_is_warned_of(lab, nights):
    command = ("schedule", nights.task(), "--service", "systemd", "--set", "sandbox=docker")
    env = {"DOCKER_HOST": f"unix://{lab.root}/engine.sock"}
    assert "will not see DOCKER_HOST" in lab.cli(*command, env=env)


def test_text_stays_text_in_a_systemd_unit():
    unit = systemd_unit(["/bin/a b", '50% "$HOME" \\'], Path("/100%"), "/bin").splitlines()
    assert r'ExecStart="/bin/a b" "50%% \"$$HOME\" \\"' in unit
    assert "WorkingDirectory=/100%%/" in unit
    with pytest.raises(InputError, match="line break"):
        systemd_unit(["two\nlines"], Path("/"), "/bin")


@pytest.mark.slow
@pytest.mark.parametrize(("how", "code"), [("stop", 3), ("ctrl-c", 130)])
def test_a_waiting_run_can_be_seen_and_called_off(lab, how, code):
    lab.serve()
    process = lab.start("run", lab.task(), "--at", "2091-03-01T22:00")
    wait_for(lambda: lab.events(e.Waiting) and lab.events(e.ModelChecked))
    status = lab.status()
    assert (status["state"], "2091-03-01 22:00" in status["message"]) == ("running", True)
    if how == "stop":
        lab.cli("stop", "run")
    else:
        process.send_signal(signal.SIGINT)
    assert "the run starts at 2091-03-01 22:00" in process.communicate(timeout=60)[0]
    assert process.returncode == code
    assert not lab.provider.requests
    assert not lab.workspace.exists()


@pytest.mark.slow
def test_a_run_starts_at_its_time(lab):
    lab.serve()
    assert exit_code(spawn("--version")) == 0  # the slow imports come before the start is chosen
    start = (datetime.now(UTC) + timedelta(seconds=10)).replace(microsecond=0)
    assert exit_code(spawn("run", lab.task(**ONE_STEP), "--at", start.isoformat())) == 0
    assert lab.events(e.WorkspaceCopied)[0].time >= start


@pytest.mark.slow
def test_two_real_schedulers_fire_once_on_the_minute(lab, nights):
    lab.serve()
    due = (datetime.now(UTC) + timedelta(seconds=63)).replace(second=0, microsecond=0)
    file = nights.task(schedule={"cron": f"{due:%M %H} * * *", "until": None}, **ONE_STEP)
    schedulers = [lab.start("schedule", file) for _ in range(2)]
    for scheduler in schedulers:  # until it says this, a signal would end it abruptly
        assert any("next start" in line for line in scheduler.stdout)
    wait_for(lambda: lab.events(e.RunEnded), timeout=150)
    for scheduler in schedulers:
        scheduler.terminate()
    assert [scheduler.communicate(timeout=60)[1] for scheduler in schedulers] == ["", ""]
    assert [scheduler.returncode for scheduler in schedulers] == [130, 130]
    (started,) = lab.events(e.SupervisorStarted)
    assert started.time >= due
    assert lab.status()["state"] == "finished"
