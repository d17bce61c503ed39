"""Podman in place of Docker, with a real service."""

import os
import subprocess
import sys

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox import backend
from orchestrator.sandbox.base import SandboxConfig, SandboxDown
from orchestrator.sandbox.docker import client
from orchestrator.sandbox.docker.create import create_container
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from tests.fakes import http_error
from tests.harness import SCORE, VALUE, changes, in_turn, wait_for
from tests.users import as_ordinary_user

pytestmark = pytest.mark.slow


@pytest.fixture
def container(owner, busybox_image):
    """Makes a container as a run does, and returns its runtime."""

    def make(name="lane", **spec):
        made = backend(SandboxSpec(transport="mount", **spec), owner)
        return made.runtime(SandboxConfig(name, busybox_image, owner.folder / "work", False))

    return make


def output_of(podman, runtime, command):
    return (
        podman.client.containers.get(runtime.name).exec_run(["sh", "-c", command]).output.decode()
    )


def test_it_is_found_where_there_is_no_docker(rootless_podman, monkeypatch, tmp_path):
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("DOCKER_CONTEXT", "default")
    of_user = [path for path in client.USUAL_SOCKETS if path.startswith("$XDG_RUNTIME_DIR")]
    monkeypatch.setattr(client, "USUAL_SOCKETS", of_user)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(rootless_podman.runtime_dir))
    assert client.connect().description.startswith("rootless Podman ")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    with pytest.raises(InputError, match=r"systemctl enable --now podman\.socket"):
        client.connect()


def test_doctor_builds_an_image_and_names_it(lab, podman, busybox_image):
    (lab.root / "Dockerfile").write_text(f"FROM {busybox_image}\nCOPY Dockerfile /\n")
    said = " ".join(lab.cli("doctor", "--set", "sandbox.build=Dockerfile").split())
    assert f"a command ran in the sandbox, on Podman {podman.client.about['Version']}" in said


def test_a_run_pauses_resumes_and_is_cleaned_away(lab, podman, busybox_image):
    script = in_turn(
        "(while :; do echo $((n += 1)) > /tmp/n; sleep 0.05; done) &",
        http_error(402, "No credit"),
        f"{changes('/tmp/n')} && cat /installed > value; score",
    )
    setup = {"command": "test -e /sys/class/net/eth0 && echo 7 > /installed"}
    sandbox = {"image": busybox_image}
    lab.run(script, VALUE, sandbox=sandbox, setup=setup, score=SCORE, budget={"steps": 2})
    assert "container (paused)" in lab.cli("list")
    assert lab.resume()["best"] == 7
    assert "removed a saved image" in lab.cli("clean", "--yes")
    assert not podman.client.api.containers(all=True)
    assert len(podman.client.api.images()) == 1


def test_a_user_shares_folders_with_their_own_rootless_service(
    lab, rootless_podman, docker_client, busybox_image
):
    lab.serve(in_turn("mkdir made; echo 5 > value; score"))
    sandbox = {"image": busybox_image, "user": "1000"}  # which has no python3 to stream with
    lab.task(VALUE, sandbox=sandbox, score=SCORE, budget={"steps": 1})
    runs = rootless_podman.folder / "runs"
    with as_ordinary_user(lab.root, docker_client) as (uid, prefix):
        command = [*prefix, sys.executable, "-m", "orchestrator", "run", "."]
        subprocess.run(command, env=os.environ | {"ORCHESTRATE_RUNS_DIR": str(runs)}, check=True)
    assert (runs / "run/best/value").read_text() == "5\n"
    assert {path.lstat().st_uid for path in runs.rglob("*")} == {uid}


def test_it_gets_the_limits_and_the_gpus_that_were_asked_for(podman, container):
    runtime = container(cpus=0.5, memory="256m", pids=99, gpus=["1"])
    runtime.start()
    assert (
        output_of(podman, runtime, "echo /dev/nvidia*; ls /sys/class/net") == "/dev/nvidia1\nlo\n"
    )
    confinement = output_of(podman, runtime, "grep -E 'CapEff|NoNewPrivs' /proc/self/status")
    assert confinement.split() == ["CapEff:", "00000000000000fb", "NoNewPrivs:", "1"]
    files = (
        "cpu/cpu.cfs_quota_us cpu.max memory/memory.limit_in_bytes memory.max */pids.max pids.max"
    )
    limits = output_of(podman, runtime, f"cd /sys/fs/cgroup; cat {files} 2>/dev/null")
    assert [line.split()[0] for line in limits.splitlines()] == ["50000", str(256 << 20), "99"]
    # Or each removal would wait for a first process that ignores SIGTERM.
    assert podman.client.api.inspect_container(runtime.name)["Config"]["StopTimeout"] == 0

    for name, gpus in (("every", "all"), ("two", 2)):
        (runtime := container(name, gpus=gpus)).start()
        assert output_of(podman, runtime, "echo /dev/nvidia*") == "/dev/nvidia0 /dev/nvidia1\n"
    with pytest.raises(SandboxDown, match=r"cannot give this sandbox a GPU.*nvidia-ctk cdi"):
        container("three", gpus=3).start()


def test_without_cgroups_a_limit_is_refused_and_a_pause_still_holds(rootless_podman, container):
    podman = rootless_podman
    engine = podman.client
    if engine.facts.has_cgroups:
        pytest.skip("this machine has cgroup v2")
    runtime = container(memory="256m")
    options = runtime.options() | {"mounts": []}  # the service's user may not enter our folders
    with pytest.raises(SandboxDown, match=r"ignore the limit on memory.*sandbox\.memory=null"):
        create_container(engine, runtime.config.image, options, SandboxSpec(memory="256m"))
    assert not engine.api.containers(all=True)

    create_container(engine, runtime.config.image, options)
    runtime.start()
    for command in ("sleep 777", "kill -STOP $$ # 888"):
        engine.containers.get(runtime.name).exec_run(["sh", "-c", command], detach=True)

    def states():
        listing = output_of(podman, runtime, "ps -o stat,args | grep -E '77[7]|88[8]' | sort -k2")
        return [line[0] for line in listing.splitlines()]

    wait_for(lambda: sorted(states()) == ["S", "T"])
    runtime.freeze()
    wait_for(lambda: states() == ["T", "T"])
    assert runtime.start() == "running"
    wait_for(lambda: sorted(states()) == ["S", "T"])  # what was stopped before stays so
