import asyncio
import os
import re
import signal
from datetime import UTC, datetime

import pytest

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.runner.pause import pause_run
from orchestrator.runner.start_watch import StartWatch
from orchestrator.startup.create import create_run
from orchestrator.task.load.loader import load_task
from tests.comparison.rig import write_task
from tests.fakes import http_error
from tests.harness import SCORE, VALUE, in_turn, wait_for
from tests.schedule.rig import Nights, march, until
from tests.terminal.rig import hold


@pytest.mark.slow
def test_a_detached_run_outlives_a_hangup_pauses_and_resumes(lab, detached):
    lab.serve(in_turn(hold(lab), "echo late"))
    said = detached.start("run", lab.task(VALUE, score=SCORE, budget={"steps": 2}))
    assert "baseline: 1" in said
    assert "runs/run/output.log" in said
    supervisor = detached.processes[-1]
    assert os.getsid(supervisor.pid) == supervisor.pid
    supervisor.send_signal(signal.SIGHUP)
    wait_for((lab.root / "held").exists)
    assert "is already running" in lab.cli("resume", "run", "--detach", code=2)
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
def test_a_first_request_that_is_rejected_fails_in_the_terminal(lab):
    lab.serve(in_turn(http_error(401, "this key may only list models")))
    assert "may only list models" in lab.cli("run", lab.task(), "--detach", code=1)


@pytest.mark.slow
def test_one_run_of_a_detached_comparison_is_paused_and_then_all_of_it(lab, detached):
    lab.serve(in_turn(hold(lab), hold(lab)))
    command = "compare", write_task(lab, budget={"steps": 2}), "--name", "trial"
    assert "Keep one" in lab.cli(*command, "--detach", "--json", code=2)
    assert "runs/trial/output.log" in detached.start(*command)
    wait_for((lab.root / "held").exists)
    (lab.root / "held").unlink()
    [first] = lab.runs.glob("trial/runs/*-1")
    assert "other runs go on" in lab.cli("pause", first)

    wait_for((lab.root / "held").exists)
    watch = lab.start("watch", "trial")
    assert "running, instance 1" in watch.stdout.readline()
    assert "trial is paused" in lab.cli("pause", "trial")
    detached.wait()
    assert len(re.findall(r"(?m)^runs/\S+ +paused", watch.communicate(timeout=60)[0])) == 2
    assert "To resume the comparison" in RunFolder(lab.runs / "trial").output.read_text()


@pytest.mark.slow
def test_a_detached_scheduler_logs_until_it_is_ended(lab, detached):
    lab.serve()
    assert "schedule" in lab.cli("schedule", lab.task(), "--detach", code=2)
    task = Nights(lab).task(schedule={"cron": "0 0 29 2 *", "until": None})
    assert "runs/.schedule/run.log" in detached.start("schedule", task)
    wait_for(lambda: "next start" in (lab.runs / ".schedule/run.log").read_text())
    detached.processes[-1].terminate()
    detached.wait()


def test_a_start_is_seen_in_a_run_that_was_first_found_under_its_draft_name(lab):
    watch = StartWatch(lab.root, datetime.now(UTC))
    draft = create_run(load_task(lab.task()), lab.runs, "draft", rehearse=True)
    assert not watch.has_started()
    draft.path.rename(lab.folder.path)
    lab.resume()
    assert watch.has_started()
    assert not StartWatch(lab.folder.path, datetime.now(UTC)).has_started()


async def test_a_scheduler_leaves_a_paused_run_alone_until_its_next_start(lab):
    lab.serve(in_turn(hold(lab)))
    nights = Nights(lab)
    scheduler = nights.scheduler(nights.task(budget={"steps": 2}))
    nights.now = march(1, "22:00")
    await scheduler.poll()
    await until((lab.root / "held").exists)
    assert await asyncio.to_thread(pause_run, lab.folder)
    await scheduler.idle()
    await nights.at(1, "23:00", scheduler)
    assert nights.runs["run"].state == "interrupted"
    assert not pause_run(lab.folder)
    await nights.at(2, "22:00", scheduler)
    assert nights.runs["run"].state == "finished"
