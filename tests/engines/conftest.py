import os
import uuid
from contextlib import contextmanager

import pytest

from orchestrator.sandbox.base import RunIdentity
from tests.servers.podman import podman_server
from tests.servers.ssh import ssh_server


@contextmanager
def chosen(server, monkeypatch):
    """Make it the engine of every supervisor that the test starts."""
    before = os.environ.get("DOCKER_HOST", "")
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    monkeypatch.setenv("DOCKER_HOST", before)  # where `lab` then looks for what was left


@pytest.fixture
def ssh(lab, docker_client, monkeypatch):
    with ssh_server(docker_client) as server, chosen(server, monkeypatch):
        yield server


@pytest.fixture
def podman(lab, docker_client, busybox_image, monkeypatch):
    with podman_server() as server, chosen(server, monkeypatch):
        server.load(docker_client, busybox_image)
        yield server


@pytest.fixture
def rootless_podman(lab, docker_client, busybox_image, monkeypatch):
    with podman_server(rootless=True) as server, chosen(server, monkeypatch):
        server.load(docker_client, busybox_image)
        yield server


@pytest.fixture
def owner(tmp_path):
    return RunIdentity(uuid.uuid4().hex[:8], tmp_path, tmp_path / "sandboxes")
