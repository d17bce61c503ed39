"""What is asked of the engine, where this machine cannot show the effect."""

import errno

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox import backend
from orchestrator.sandbox.base import RunIdentity, SandboxConfig, SandboxDown
from orchestrator.sandbox.docker import images
from orchestrator.sandbox.docker.client import reaching_engine
from orchestrator.task.sections.sandbox.spec import SandboxSpec


@pytest.fixture
def options(debian_image, tmp_path):
    def of(network=False, **spec):
        plan = SandboxConfig("lane", debian_image, tmp_path / "work", network)
        return (
            backend(SandboxSpec(**spec), RunIdentity("id", tmp_path, tmp_path))
            .runtime(plan)
            .options()
        )

    return of


@pytest.mark.parametrize(
    ("gpus", "count", "ids"), [("all", -1, []), (2, 2, []), ("0,3", 0, ["0", "3"])]
)
def test_gpus_are_requested_by_count_or_by_id(options, gpus, count, ids):
    (request,) = options(gpus=gpus)["device_requests"]
    assert (request.count, request.device_ids, request.capabilities) == (count, ids, [["gpu"]])


def test_only_a_sandbox_that_asks_has_a_network_or_a_gpu(options):
    assert (options()["network_mode"], options()["device_requests"]) == ("none", [])
    assert options(network=True)["network_mode"] == "bridge"


@pytest.mark.parametrize(
    ("code", "raised"),
    [(errno.ECONNRESET, SandboxDown), (errno.ETIMEDOUT, SandboxDown), (errno.ENOSPC, OSError)],
)
def test_a_broken_socket_is_an_outage_and_a_full_disk_is_not(code, raised):
    with pytest.raises(raised), reaching_engine():
        raise OSError(code, "it failed")


def test_a_file_that_a_build_cannot_read_is_named(docker_client, tmp_path, monkeypatch):
    def refuse(*_, **__):  # as the SDK does; root can read any file
        raise OSError("Can not read") from PermissionError(errno.EACCES, "Denied", "data/db")

    (tmp_path / "Dockerfile").write_text("FROM scratch\n")
    (tmp_path / ".dockerignore").write_bytes(b"# caf\xe9\n")
    monkeypatch.setattr(images, "tar", refuse)
    with pytest.raises(InputError, match=r"data/db.*\.dockerignore"), reaching_engine():
        images.provide(docker_client, SandboxSpec(build=tmp_path), (), print)
