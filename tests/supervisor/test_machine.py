"""The machine misbehaves: containers die, the engine goes away, the disk fills."""

import contextlib
import json
import os
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from orchestrator.journal import events as e
from tests.fakes import http_error, say
from tests.harness import SCORE, VALUE, in_turn, wait_for
from tests.processes import exit_code, spawn
from tests.users import as_ordinary_user

SETUP = {"command": "echo from-setup > /opt/setup", "network": False}
LOOK = "cat /opt/setup /opt/later file 2>/dev/null; true"
NO_CREDIT = http_error(402, "No credit")


def container_of(lab, docker_client):
    ours = {"label": f"orchestrate.folder={lab.folder.path}", "name": "lane-1"}
    (container,) = docker_client.containers.list(all=True, filters=ours)
    return container


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "found", "told"),
    [
        ("reboot", "from-setup\nlater\nmine", "restarted"),
        ("removal", "from-setup\nmine", "made again"),
        ("clean", "from-setup\nmine", "made again"),
    ],
)
def test_a_lost_container_comes_back_and_the_agent_is_told(
    lab, in_docker, docker_client, loss, found, told
):
    script = in_turn("echo later > /opt/later; echo mine > file", NO_CREDIT, LOOK)
    lab.run(script, sandbox=in_docker, setup=SETUP, budget={"steps": 2})
    if loss == "clean":
        assert "container (paused)" in lab.cli("list")
        assert "kept, because it can be resumed" in lab.cli("clean")
        assert lab.cli("clean", "--yes").count("removed a saved image") == 1
        assert "container" not in lab.cli("list")
    elif loss == "removal":
        container_of(lab, docker_client).remove(force=True)
    else:
        container_of(lab, docker_client).stop(timeout=0)
    assert len(lab.resume()["instances"]) == 1
    assert told in lab.provider.requests[2].last
    assert lab.provider.requests[3].last.startswith(found)


class Relay(socketserver.ThreadingUnixStreamServer):
    """Stands between a supervisor and the engine, so that the engine can seem to restart."""

    daemon_threads = True

    def __init__(self, path, engine):
        self.engine, self.is_up, self.sockets = engine, True, []
        super().__init__(path, None)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, client_address):
        if self.is_up:
            with socket.socket(socket.AF_UNIX) as upstream:
                upstream.connect(self.engine)
                self.sockets += [request, upstream]
                threading.Thread(target=self._copy, args=(upstream, request), daemon=True).start()
                self._copy(request, upstream)

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def go_down(self):
        self.is_up = False
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay(lab, docker_client, monkeypatch):
    with (
        tempfile.TemporaryDirectory() as short,
        Relay(f"{short}/s", docker_client.api._custom_adapter.socket_path) as relay,
        monkeypatch.context() as patch,
    ):
        patch.setenv("DOCKER_HOST", f"unix://{short}/s")
        yield relay
        relay.shutdown()


@pytest.mark.slow
def test_an_engine_lost_after_the_advisor_is_paid_stops_the_run_resumably(lab, in_docker, relay):
    def advise(seen):
        relay.go_down()
        return say("WORKER 1: go left")

    lab.serve(advise)
    task = lab.task(VALUE, sandbox=in_docker, strategy="sla", score=SCORE, patience="0s")
    assert exit_code(spawn("run", task)) == 3
    assert lab.status()["reason"] == "sandbox_down"


@pytest.mark.slow
def test_nothing_is_paid_for_while_the_engine_restarts(lab, in_docker, docker_client, relay):
    lab.serve(in_turn("touch begun; sleep 600", "echo back"))
    process = spawn("run", lab.task(sandbox=in_docker, budget={"steps": 2}))
    wait_for((lab.workspace / "begun").exists)
    relay.go_down()
    container_of(lab, docker_client).kill()
    wait_for(lambda: len(lab.events(e.Waiting)) >= 2)
    assert len(lab.provider.requests) == 1
    relay.is_up = True
    assert exit_code(process) == 0
    assert "The shell died" in lab.provider.requests[1].last
    assert "restarted" in lab.provider.requests[1].last
    assert lab.provider.requests[2].last.startswith("back")


ODD_FILES = r"""
echo 5 > value; echo x > unreadable; chmod 000 unreadable; mkfifo pipe; truncate -s 50G sparse
mkdir -p shut/in && echo y > shut/in/f && chmod 000 shut/in && chmod 555 shut
touch "$(printf 'new\nline\377')" ./-rf; ln -s /etc outside; d=$(mktemp -d -p .); touch $d/private
score odd
"""


def assert_odd_files_are_kept(best):
    assert (best / "value").read_text() == "5\n"
    assert (best / "pipe").is_fifo()
    assert os.readlink(best / "outside") == "/etc"
    assert ((best / "sparse").stat().st_size, (best / "sparse").stat().st_blocks) == (50 << 30, 0)
    assert (best / "unreadable").stat().st_size == 2
    assert (best / "unreadable").stat().st_mode & 0o777 == 0
    assert b"new\nline\xff" in os.listdir(bytes(best))


@pytest.mark.slow
def test_the_run_and_its_best_outlast_a_destructive_agent(lab, in_docker):
    wreck = ["rm -rf .git /tmp", "pkill -f python; kill -9 -1", "rm -rf /workspace /.orchestrate"]
    script = in_turn(ODD_FILES, *wreck, "echo 2 > value; score after")
    score = {"command": "cat value", "direction": "max", "protect": "keep"}
    status = lab.run(
        script, VALUE | {"keep": ""}, sandbox=in_docker, score=score, budget={"steps": 5}
    )
    assert (status["state"], status["best"]) == ("finished", 5)
    assert lab.events(e.Scored)[-1].value == 2
    assert_odd_files_are_kept(lab.folder.best)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["docker", "bubblewrap"])
def test_an_ordinary_user_can_run_it_and_owns_all_that_it_leaves(
    lab, in_docker, docker_client, kind
):
    provider = lab.serve(
        in_turn(
            ODD_FILES,
            "mkdir -p late/root; (sleep 0.2; while :; do mktemp -p late; sleep 0.2; done) &",
        )
    )
    score = {"command": "mkdir -p made/by; touch made/by/root; cat value", "direction": "max"}
    lab.task(VALUE, sandbox=in_docker if kind == "docker" else kind, score=score)
    with as_ordinary_user(lab.root, docker_client) as (uid, prefix):
        ran = subprocess.run(
            [*prefix, sys.executable, "-m", "orchestrator", "run", "."],
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        assert len(provider.requests) == 6
        assert_odd_files_are_kept(lab.folder.best)
        strangers = subprocess.run(["find", lab.runs, "!", "-uid", str(uid)], capture_output=True)
        assert strangers.stdout == b""
        subprocess.run([*prefix, sys.executable, "-m", "orchestrator", "clean"], check=True)
        subprocess.run([*prefix, "sh", "-c", "chmod -R u+rwX runs && rm -r runs"], check=True)


@pytest.mark.slow
def test_clean_lets_an_ordinary_user_finish_deleting_a_killed_run(lab, in_docker, docker_client):
    lab.serve(in_turn("mkdir -p roots/own; touch roots/own/file; sleep 600"))
    lab.task(sandbox=in_docker)
    with as_ordinary_user(lab.root, docker_client) as (_, prefix):
        orchestrate, delete = (
            [*prefix, sys.executable, "-m", "orchestrator"],
            [*prefix, "rm", "-rf"],
        )
        run = subprocess.Popen([*orchestrate, "run", "."], stdout=subprocess.DEVNULL)
        wait_for((lab.workspace / "roots/own/file").exists)
        os.kill(lab.events(e.SupervisorStarted)[0].pid, signal.SIGKILL)
        run.wait()
        assert subprocess.run([*delete, "runs/run"], capture_output=True).returncode
        subprocess.run([*orchestrate, "clean", "--yes"], check=True)
        subprocess.run([*delete, "runs/run"], check=True)


@pytest.fixture(scope="session")
def docker_compose_command():
    has_plugin = (
        subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0
    )
    return (
        "docker compose" if has_plugin or not shutil.which("docker-compose") else "docker-compose"
    )


@pytest.fixture(scope="session")
def docker_setup(debian_image):
    os.environ.update(
        TEST_IMAGE=debian_image,
        TEST_CHECKOUT=str(Path(__file__).parents[2]),
        TEST_PYTHON=sys.base_prefix,
        TEST_VENV=sys.prefix,
    )
    return ["up -d"]


@pytest.fixture(scope="session")
def docker_cleanup():
    return ["down -v --timeout 0"]


@pytest.fixture(scope="session")
def small_machine(debian_image, docker_services, docker_compose_project_name, docker_client):
    """Runs a scenario of small_machine.py in the container that tests/docker-compose.yml gives."""
    ours = {"label": f"com.docker.compose.project={docker_compose_project_name}"}
    (container,) = docker_client.containers.list(filters=ours)

    def play(scenario):
        code, output = container.exec_run([sys.executable, "-m", "tests.small_machine", scenario])
        assert code == 0, output.decode()
        return json.loads(output.splitlines()[-1])

    return play


@pytest.mark.slow
def test_a_full_disk_stops_the_run_resumably(small_machine):
    full, resumed = small_machine("full_disk")
    assert (full["state"], full["reason"]) == ("stopped", "disk_full")
    assert (resumed["state"], resumed["best"], resumed["spent"]["steps"]) == ("finished", 5, 6)


@pytest.mark.slow
def test_a_run_warns_before_the_disk_is_full(small_machine):
    status, warnings = small_machine("nearly_full_disk")
    assert status["state"] == "finished"
    assert any("The disk has only" in text and "clean --snapshots" in text for text in warnings)


@pytest.mark.slow
def test_on_the_host_a_run_outlasts_the_deletion_of_its_workspace(small_machine):
    status = small_machine("deleted_workspace")
    assert (status["state"], status["best"]) == ("finished", 7)


def test_a_fault_of_our_own_fails_the_run_with_a_traceback_and_loses_no_work(lab, monkeypatch):
    lab.serve(in_turn("echo 5 > value; score"))
    with monkeypatch.context() as patched:
        patched.setattr("orchestrator.supervisor.handoff.note_writer.write_whole", None)
        failed = lab.run(files=VALUE, score=SCORE)
    assert (failed["state"], failed["reason"], failed["best"]) == ("failed", "error", 5)
    assert "log.jsonl" in failed["message"]
    assert "Traceback" in lab.folder.log.read_text()

    resumed = lab.resume()
    assert (resumed["state"], resumed["best"], resumed["spent"]["steps"]) == ("finished", 5, 4)
