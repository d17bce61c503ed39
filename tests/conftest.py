import gc
import os
import signal

import pytest

from tests import images
from tests.fakes.environment import forget_real_providers
from tests.harness import Lab
from tests.servers.podman import podman_server
from tests.servers.ssh import ssh_server

# Under `nohup` or `&` these are ignored, and every process that a test signals would inherit that.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_collection_finish():
    """The tests' modules stay to the end, and would make every full collection slow."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def docker_client():
    return images.client()


@pytest.fixture(scope="session")
def debian_image(docker_client):
    return images.debian(docker_client)


@pytest.fixture(scope="session")
def busybox_image(docker_client):
    return images.busybox(docker_client)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    forget_real_providers(monkeypatch, tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # or `list` asks real clusters
    for name in list(os.environ):
        if name.startswith("ORCHESTRATE_"):
            monkeypatch.delenv(name)
    lab = Lab(tmp_path, monkeypatch)
    yield lab
    lab.close()


@pytest.fixture
def in_docker(debian_image):
    """The `sandbox` of a task."""
    return {"kind": "docker", "image": debian_image}


@pytest.fixture
def streamed(in_docker):
    """The `sandbox` of a task that shares no folder with its container."""
    return in_docker | {"transport": "stream"}


@pytest.fixture(scope="session")
def over_ssh(docker_client):
    with ssh_server(docker_client) as server:
        yield server


@pytest.fixture(scope="session")
def on_podman(docker_client, debian_image):
    with podman_server() as server:
        server.load(docker_client, debian_image)
        yield server


@pytest.fixture(scope="session")
def on_rootless_podman(docker_client, debian_image):
    with podman_server(rootless=True) as server:
        server.load(docker_client, debian_image)
        yield server
