"""Runs on a remote engine."""

import socket
import uuid
from contextlib import suppress

import pytest
from docker.errors import APIError

from orchestrator.journal import events as e
from orchestrator.sandbox.base import RunIdentity
from orchestrator.sandbox.docker.client import MACHINE_LABEL
from orchestrator.sandbox.docker.images import owner_labels
from orchestrator.sandbox.orphans import find_orphans
from tests.external.rig import HERE, ends
from tests.fakes import bash
from tests.harness import SCORE, VALUE, changes, in_turn, wait_for, wants_note, working
from tests.processes import exit_code, spawn

pytestmark = pytest.mark.slow


def wait_for_tries(lab, process):
    """Until the supervisor has twice found the engine down."""
    before = len(lab.events(e.Waiting))
    wait_for(lambda: len(lab.events(e.Waiting)) >= before + 2 or not process.is_alive())
    assert process.is_alive(), (lab.root / "output.txt").read_text()


def test_jobs_go_on_nothing_is_paid_for_and_the_run_carries_on(lab, ssh, in_docker, docker_client):
    commands = [
        "(while :; do echo $((n += 1)) > /tmp/n; sleep 0.05; done) & echo 5 > value",
        "touch /tmp/begun; sleep 999",
        "echo back",
        f"{changes('/tmp/n')} && echo the job goes on",
    ]
    work = working(lambda seen: bash(commands.pop(0)))

    def script(seen):
        if wants_note(seen) and commands:
            ssh.go_down()  # a second time, in the middle of a reset
        return work(seen)

    def succeeds_there(command):
        ours = {"label": f"orchestrate.folder={lab.folder.path}", "name": "lane-1$"}
        found = docker_client.containers.list(filters=ours, ignore_removed=True)
        return found and found[0].exec_run(["sh", "-c", command]).exit_code == 0

    lab.serve(script)
    keys = {"budget": {"steps": 4}, "reset": {"steps": 3}}
    process = spawn("run", lab.task(VALUE, sandbox=in_docker, score=SCORE, **keys))
    wait_for(lambda: len(lab.provider.requests) == 2, timeout=200)
    wait_for(lambda: succeeds_there("test -e /tmp/begun"))
    ssh.go_down()
    wait_for_tries(lab, process)
    assert succeeds_there(changes("/tmp/n"))
    assert len(lab.provider.requests) == 2
    assert "ssh says" in lab.events(e.Waiting)[-1].why
    ssh.is_up = True

    wait_for(lambda: len(lab.provider.requests) == 4 and not ssh.is_up, timeout=200)
    wait_for_tries(lab, process)
    assert len(lab.provider.requests) == 4
    ssh.is_up = True

    assert exit_code(process) == 0, (lab.root / "output.txt").read_text()
    assert "The shell died" in lab.provider.requests[2].last
    assert lab.provider.requests[5].last.startswith("the job goes on")
    assert lab.status()["best"] == 5


def test_a_mount_that_the_remote_machine_lacks_stops_the_run_at_its_start(lab, ssh, in_docker):
    status = lab.run(sandbox=in_docker | {"mounts": ["/no/such/data:/data"]})
    assert status["reason"] == "bad_input"
    assert "finds no /no/such/data on its machine" in status["message"]
    assert not lab.provider.requests


def test_clean_leaves_alone_what_another_machine_runs_there(lab, ssh, docker_client, busybox_image):
    made = {}
    for machine in (socket.gethostname(), "a-colleagues-laptop"):
        owner = RunIdentity(uuid.uuid4().hex[:8], lab.runs / machine, lab.root)
        labels = owner_labels(owner) | {MACHINE_LABEL: machine}
        made[machine] = docker_client.containers.create(
            busybox_image, ["true"], name=owner.marker("lane-1"), labels=labels, network_mode="none"
        )
    try:
        found = [x.run.name for x in find_orphans([], print) if x.run.parent == lab.runs]
        assert found == [socket.gethostname()]
    finally:
        for container in made.values():
            container.remove()


def test_an_outside_agent_and_its_scoring_outlast_the_link(lab, ssh, in_docker, docker_client):
    def scorers_that_wait():
        ours = {"label": f"orchestrate.folder={lab.folder.path}", "name": "score-1b?$"}
        for container in docker_client.containers.list(filters=ours, ignore_removed=True):
            with suppress(APIError):  # it has just been removed
                if container.exec_run("test -e /tmp/waiting").exit_code == 0:
                    yield container

    lab.serve(in_turn("echo 5 > value; score", "cat value"))
    (lab.root / "gate").mkdir()
    wait = "touch /tmp/waiting; until [ -e /gate/open ]; do sleep 0.05; done"
    agent = "python3 -IS agent.py messages"
    task = lab.task(
        VALUE | {"agent.py": (HERE / "tiny_agent.py").read_text()},
        sandbox=in_docker | {"mounts": [f"{lab.root}/gate:/gate"]},
        score=SCORE | {"command": f"grep -q 1 value || {{ {wait}; }}; cat value"},
        agent={"command": agent, "resume": f"{agent} resume"},
        budget={"steps": 2},
    )
    process = spawn("run", task)
    wait_for(lambda: list(scorers_that_wait()), timeout=200)
    ssh.go_down()
    wait_for_tries(lab, process)
    assert len(lab.provider.requests) == 1
    (lab.root / "gate" / "open").touch()
    ssh.is_up = True

    assert exit_code(process) == 0, (lab.root / "output.txt").read_text()
    assert {scored.value for scored in lab.events(e.Scored)} == {1, 5}  # and none that failed
    assert ends(lab.status()) == [("budget_steps", "agent")]
    assert not docker_client.api.containers(all=True, filters={"name": lab.folder.run_id()})
