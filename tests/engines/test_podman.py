"""Podman in place of Docker, with a real service."""

import os
import sys

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox import backend
from orchestrator.sandbox.base import SandboxConfig, SandboxDown
from orchestrator.sandbox.docker import client
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from tests.fakes import http_error
from tests.harness import SCORE, VALUE, changes, in_turn
from tests.servers.podman import ROOTLESS_UID

pytestmark = pytest.mark.slow
rootless = pytest.mark.parametrize("podman", ["rootless"], indirect=True)


@pytest.fixture
def container(podman, owner, busybox_image):
    """Makes a container as a run does, and returns its runtime."""
    os.chmod(owner.folder, 0o755)

    def make(name="lane", **spec):
        made = backend(SandboxSpec(transport="mount", **spec), owner)
        return made.runtime(SandboxConfig(name, busybox_image, owner.folder / "work", False))

    return make


def output_of(podman, runtime, command):
    return podman.client.containers.get(runtime.name).exec_run(["sh", "-c", command]).output.decode()


@rootless
def test_it_is_found_where_there_is_no_docker(podman, monkeypatch, tmp_path):
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("DOCKER_CONTEXT", "default")
    of_user = [path for path in client.USUAL_SOCKETS if path.startswith("$XDG_RUNTIME_DIR")]
    monkeypatch.setattr(client, "USUAL_SOCKETS", of_user)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(podman.runtime_dir))
    assert client.connect().description.startswith("rootless Podman ")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    with pytest.raises(InputError, match=r"systemctl enable --now podman\.socket"):
        client.connect()


def test_doctor_names_it(lab, podman, busybox_image):
    said = " ".join(lab.cli("doctor", "--set", f"sandbox.image={busybox_image}").split())
    assert f"a command ran in the sandbox, on Podman {podman.client.about['Version']}" in said


def test_a_run_pauses_resumes_and_is_cleaned_away(lab, podman, busybox_image):
    script = in_turn(
        "(while :; do echo $((n += 1)) > /tmp/n; sleep 0.05; done) &",
        http_error(402, "No credit"),
        f"{changes('/tmp/n')} && cat /installed > value; score",
    )
    setup = {"command": "echo 7 > /installed", "network": False}
    sandbox = {"image": busybox_image}
    lab.run(script, VALUE, sandbox=sandbox, setup=setup, score=SCORE, budget={"steps": 2})
    assert "container (paused)" in lab.cli("list")
    assert lab.resume()["best"] == 7
    assert "removed 2 saved images" in lab.cli("clean", "--yes")
    assert not podman.client.api.containers(all=True)
    assert len(podman.client.api.images()) == 1


def test_it_gets_the_limits_and_the_gpus_that_were_asked_for(podman, container):
    runtime = container(cpus=0.5, memory="256m", pids=99, gpus=["1"])
    runtime.start()
    assert output_of(podman, runtime, "echo /dev/nvidia* /sys/class/net/*").split() == [
        *("/dev/nvidia1", "/sys/class/net/lo")
    ]
    files = "cpu/cpu.cfs_quota_us cpu.max memory/memory.limit_in_bytes memory.max */pids.max pids.max"
    limits = output_of(podman, runtime, f"cd /sys/fs/cgroup; cat {files} 2>/dev/null")
    assert [line.split()[0] for line in limits.splitlines()] == ["50000", str(256 << 20), "99"]
    # Or each removal would wait for a first process that ignores SIGTERM.
    assert podman.client.api.inspect_container(runtime.name)["Config"]["StopTimeout"] == 0

    for name, gpus in (("every", "all"), ("two", 2)):
        (runtime := container(name, gpus=gpus)).start()
        assert output_of(podman, runtime, "echo /dev/nvidia*") == "/dev/nvidia0 /dev/nvidia1\n"
    with pytest.raises(SandboxDown, match=r"cannot give this sandbox a GPU.*nvidia-ctk cdi"):
        container("three", gpus=3).start()
