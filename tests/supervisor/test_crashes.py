"""A crash loses at most the reply or the command in flight."""

import os
import random
import signal
import time

import pytest

from orchestrator.journal import events as e
from orchestrator.journal.clock import LONGEST_GAP
from tests.fakes import bash, stall
from tests.harness import changes, in_turn, wait_for
from tests.processes import exit_code, spawn
from tests.supervisor.ledger import Ledger

WRITES = {
    "supervisor_started": [1],
    "model_checked": [1],
    "workspace_copied": [1],
    "setup_finished": [1],
    "snapshot_taken": [1, 2, 3],
    "scored": [1, 2, 3],
    "instance_started": [1, 2],
    "thread_opened": [1, 2],
    "requested": [2, 4],  # the fourth is for the note
    "replied": [2, 4],
    "call_started": [2],
    "call_answered": [2, 3],
    "triggered": [1],
    "prompted": [1],
    "note_written": [1],
    "instance_ended": [1, 2],
    "sandbox_saved": [1],
    "run_ended": [1],
}
QUICK = [
    ("note", 1),
    ("snapshot", 2),
    ("scoring", 2),
    ("before:replied", 4),
    ("before:call_answered", 2),
]
POINTS = [
    (f"{side}:{name}", n) for name, ns in WRITES.items() for n in ns for side in ("before", "after")
]


@pytest.mark.parametrize(
    ("point", "turn"),
    QUICK
    + [pytest.param(*point, marks=pytest.mark.slow) for point in POINTS if point not in QUICK],
)
def test_a_kill_at_a_named_point_is_resumed(lab, point, turn):
    ledger = Ledger(lab)
    assert exit_code(spawn("resume", "run", crash_at=(point, turn))) == -signal.SIGKILL
    assert lab.status()["state"] == ("finished" if point == "after:run_ended" else "interrupted")
    lab.resume()
    ledger.audit()


def killed_within(folder, seconds):
    """Resume a run, and kill it that long after its first write. False if it finished first."""
    written = folder.journal.stat().st_size
    process = spawn("resume", folder.name)
    wait_for(lambda: folder.journal.stat().st_size > written or not process.is_alive())
    process.join(seconds)
    process.kill()
    return exit_code(process) == -signal.SIGKILL


def kill_at_random(lab, seed, kills):
    """Run nights one after another, killing their supervisors, and audit each."""
    chance, killed, nights = random.Random(seed), 0, 0
    while killed < kills:
        nights += 1
        ledger = Ledger(lab, steps=12, delay=0.02, name=f"night-{nights}")
        while killed_within(ledger.folder, chance.uniform(0, 0.8) if killed < kills else 150):
            killed += 1
        ledger.audit()
    return nights


@pytest.mark.slow
def test_random_kills_lose_nothing(lab):
    assert kill_at_random(lab, seed=1, kills=8) >= 1


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_five_hundred_random_kills_lose_nothing(lab):
    nights = kill_at_random(lab, seed=2, kills=500)
    print(f"\n500 kills over {nights} runs: every audit passed")
    assert nights > 10


def is_ticking(container, file):
    return any(f">> {file};" in row[-1] for row in container.top()["Processes"])


TICKS = "while :; do echo . >> {}; sleep 0.05; done"


@pytest.mark.parametrize(
    "sent",
    [
        signal.SIGINT,
        signal.SIGKILL,
        pytest.param(signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, marks=pytest.mark.slow),
    ],
)
def test_a_signal_stops_the_command_and_the_instance_goes_on_with_its_jobs(
    lab, in_docker, docker_client, sent
):
    lives = f"{changes('job')} && echo job lives"
    command = f"exec sh -c '{TICKS.format('command')}'"  # so that a list of processes shows it
    lab.serve(in_turn(f"({TICKS.format('job')}) &", command, lives))
    process = spawn("run", lab.task(sandbox=in_docker, budget={"steps": 3}, reset={"steps": 9}))
    wait_for((lab.workspace / "command").exists)
    assert lab.status()["state"] == "running"
    ours = {"label": f"orchestrate.folder={lab.folder.path}"}
    (container,) = docker_client.containers.list(filters=ours)
    assert is_ticking(container, "command")
    os.kill(process.pid, sent)
    assert exit_code(process) == (-sent if sent == signal.SIGKILL else 130)
    wait_for(lambda: not is_ticking(container, "command"))
    assert lab.status()["reason"] == ("crash" if sent == signal.SIGKILL else "signal")

    assert len(lab.resume()["instances"]) == 1
    results = lab.provider.requests[-1].results
    assert "may have run in full, in part or not at all" in results[1]
    assert results[2] == "job lives"


def test_a_reply_cut_off_by_ctrl_c_is_charged(lab):
    lab.serve(in_turn(stall()))
    process = spawn("run", lab.task())
    wait_for(lambda: lab.provider.requests)
    process.terminate()
    assert exit_code(process) == 130
    assert lab.status()["spent"]["tokens"] >= lab.provider.billed.context > 0


@pytest.mark.slow
def test_a_second_supervisor_is_refused(lab):
    lab.serve(in_turn("touch begun; sleep 600"))
    process = spawn("run", lab.task())
    wait_for((lab.workspace / "begun").exists)
    assert "is already running" in lab.cli("resume", "run", code=2)
    assert "kept, because it is running" in lab.cli("clean", "--yes")
    assert len(lab.events(e.SupervisorStarted)) == 1
    process.terminate()
    assert exit_code(process) == 130


@pytest.mark.slow
def test_time_asleep_is_not_working_time(lab):
    lab.serve(in_turn(bash("touch begun; while [ ! -e awake ]; do sleep 0.1; done")))
    process = spawn("run", lab.task(budget={"steps": 1}))
    wait_for((lab.workspace / "begun").exists)
    os.kill(process.pid, signal.SIGSTOP)
    time.sleep(6)
    os.kill(process.pid, signal.SIGCONT)
    (lab.workspace / "awake").touch()
    assert exit_code(process) == 0
    assert lab.off_the_clock(since=lab.events(e.CallStarted)[0]) > 6 - LONGEST_GAP - 0.5
