"""A real Dask scheduler and two worker processes, all on loopback and with no dashboard."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.status import read_status
from tests.comparison.rig import csv_rows, write_task
from tests.fakes import bash, stall
from tests.harness import wait_for, working

pytest.importorskip("distributed")
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def dask(lab):
    """Call it once the provider is served, since workers take their keys from the environment."""

    def spawn(program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *LOOPBACK, *arguments]
        process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        stack.callback(process.kill)
        return process

    def start(count=2):
        found = lab.root / "scheduler.json"
        start.scheduler = spawn("dask_scheduler", "--port", "0", "--scheduler-file", found)
        wait_for(lambda: found.exists() and found.read_text().endswith("}"))
        address = json.loads(found.read_text())["address"]
        options = ("--nthreads", "1", "--no-nanny", "--local-directory", lab.root / "dask")
        workers = [spawn("dask_worker", address, *options) for _ in range(count)]
        wait_for(lambda: (lab.root / "dask.log").read_text().count("Registered to:") == count)
        return address, {worker.pid: worker for worker in workers}

    with (lab.root / "dask.log").open("w") as log, ExitStack() as stack:
        yield start


def test_a_run_outlives_ctrl_c_and_its_worker_and_is_never_on_two(lab, dask):
    stalls, free = threading.Semaphore(0), threading.Event()

    def step(seen):
        if "OURS" in seen.system and seen.turn == 1 and not free.is_set():
            stalls.release()
            return stall()
        return bash(f"echo step{seen.turn} >> trace; echo 4 > value")

    lab.serve(working(step))
    address, workers = dask()
    task = write_task(lab, budget={"steps": 2})
    command = ("compare", task, "--name", "trial", "--cluster", address)
    keyless = {"ANTHROPIC_API_KEY": ""}
    run = RunFolder(lab.runs / "trial" / "runs" / "ours-1")

    def start_and_stall():
        process = lab.start(*command, env=keyless)
        wait_for(lambda: process.poll() is not None or stalls.acquire(False), timeout=300)
        assert process.poll() is None, process.communicate()
        return process

    first = start_and_stall()
    first.send_signal(signal.SIGINT)
    assert first.wait(90) == 130
    assert (read_status(run).state, read_status(run).reason) == ("interrupted", "signal")

    second = start_and_stall()
    victim = lab.events(e.SupervisorStarted, folder=run)[-1].pid
    free.set()
    workers.pop(victim).kill()
    out, err = second.communicate(timeout=300)
    assert second.returncode == 0, out + err

    supervisors = [event.pid for event in lab.events(e.SupervisorStarted, folder=run)]
    assert supervisors[1:] == [victim, *workers]
    assert (run.workspace() / "trace").read_text() == "step0\nstep1\n"
    assert [(row["best"], row["counted"]) for row in csv_rows(lab)] == [("4.0", "true")] * 2

    asked = ("compare", task, "--cluster", address, "--gpus", "0", "--set", "sandbox=docker")
    assert "--resources GPU0=1" in lab.cli(*asked, code=2)


@pytest.mark.parametrize(
    "ending",
    [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.soak)],
    ids=["killed", "shut down"],
)
def test_a_lost_scheduler_pauses_the_runs_and_the_comparison_can_go_on(lab, dask, ending):
    stalled, free = threading.Event(), threading.Event()

    def step(seen):
        if seen.turn == 1 and not free.is_set():
            stalled.set()
            return stall()
        return bash(f"echo step{seen.turn} >> trace")

    lab.serve(working(step))
    address, _ = dask(count=1)
    command = ("compare", write_task(lab, budget={"steps": 2}), "--name", "trial")
    process = lab.start(*command, "--cluster", address, "--json")
    wait_for(lambda: process.poll() is not None or stalled.is_set(), timeout=300)
    dask.scheduler.send_signal(ending)
    out, err = process.communicate(timeout=300)
    assert (process.returncode, "Traceback" in err) == (3, False), err
    assert f"The Dask scheduler at {address} was lost" in err
    begun = [run for run in json.loads(out)["runs"] if run["steps"]]
    assert [run["state"] for run in begun] == ["interrupted"]

    free.set()
    lab.cli(*command)
    trace = lab.runs / "trial" / "runs" / begun[0]["run"] / "workspace" / "trace"
    assert trace.read_text() == "step0\nstep1\n"


def test_a_scheduler_that_is_lost_before_any_worker_comes_is_reported(lab, dask):
    address, _ = dask(count=0)
    process = lab.start("compare", write_task(lab), "--cluster", address)
    assert "no workers yet" in process.stdout.readline()
    dask.scheduler.terminate()
    _, err = process.communicate(timeout=300)
    assert (process.returncode, "Traceback" in err) == (3, False), err
    assert f"The Dask scheduler at {address} was lost" in err


def test_a_malformed_address_is_bad_input(lab):
    said = lab.cli("compare", write_task(lab), "--cluster", "tcp://127.0.0.1:port", code=2)
    assert said.startswith("error: No Dask scheduler answers")
    assert len(said.splitlines()) == 1


def test_arms_on_two_workers_go_on_from_one_shared_start(lab, dask):
    lab.serve(working(lambda seen: bash(f"echo {9 if 'OURS' in seen.system else 2} > value")))
    address, _ = dask()
    flags = ("--name", "trial", "--cluster", address, "--shared-start", "50%")
    process = lab.start("compare", write_task(lab, budget={"steps": 2}), *flags, "--json")
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    runs = json.loads(out)["runs"]
    assert [(run["baseline"], run["best"]) for run in runs] == [(2, 9), (2, 2)]
