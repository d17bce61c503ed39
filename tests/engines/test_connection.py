"""Reaching an engine over ssh and TLS, and what the user is told when that fails."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.docker.client import FrameDecoder, connect, reaching_engine, start_exec
from orchestrator.startup.preflight import warnings
from orchestrator.support.docker_host import chosen_docker_host
from orchestrator.task.load.loader import load_task
from tests.images import lacking
from tests.servers.ssh import ALIAS
from tests.servers.tls import make_certificates, tls_server


@pytest.fixture
def container(docker_client, busybox_image):
    made = docker_client.containers.run(
        busybox_image, ["sleep", "999"], network_mode="none", detach=True
    )
    yield made.id
    made.remove(force=True)


def start(engine, container, command):
    made = engine.api.exec_create(container, ["sh", "-c", command], stdin=True)
    stream = socket.socket(fileno=start_exec(engine.api, made["Id"]))
    stream.settimeout(120)
    return stream


def finish(stream, data):
    """Send the data and then the end of input, and return all of the output."""
    stream.sendall(data)
    stream.shutdown(socket.SHUT_WR)
    return FrameDecoder()(b"".join(iter(lambda: stream.recv(1 << 16), b"")))


def assert_streams_are_whole(engine, container):
    data = os.urandom(3 << 20)
    with start(engine, container, "echo first; cat > /tmp/data; cat /tmp/data") as stream:
        assert finish(stream, data) == b"first\n" + data


def test_over_ssh_one_login_carries_streams_that_can_be_half_closed(ssh, container):
    assert_streams_are_whole(connect(), container)
    connect().ping()
    assert len(ssh.logins) == 1


@pytest.mark.slow
def test_more_streams_than_the_server_allows_on_one_login(ssh, container):
    with open(ssh.folder / "sshd_config", "a") as config:
        config.write("MaxSessions 2\n")
    engine = connect()
    with ExitStack() as stack:
        streams = [stack.enter_context(start(engine, container, "cat")) for _ in range(4)]
        assert [finish(stream, b"kept") for stream in streams] == [b"kept"] * 4


def test_the_users_own_shared_login_is_used(ssh):
    with ssh.config.open("a") as config:
        config.write(f"ControlMaster auto\nControlPath {ssh.folder}/mine\n")
    connect()
    assert (ssh.folder / "mine").is_socket()


@pytest.mark.slow
def test_a_link_that_goes_silent_is_noticed_and_the_same_client_reconnects(ssh, container):
    with ssh.config.open("a") as config:
        config.write("ServerAliveInterval 2\n")
    engine = connect()
    with start(engine, container, "cat") as stream:
        ssh.go_silent()
        with (
            pytest.raises(SandboxDown, match=f"ssh://{ALIAS} cannot be reached"),
            reaching_engine(),
        ):
            engine.ping()
        assert stream.recv(1) == b""
    ssh.is_up = True
    assert engine.ping()


@pytest.mark.parametrize(
    ("emptied", "said"),
    [
        ("known_hosts", f"Host key verification failed. Run `ssh {ALIAS}` once"),
        ("user_key.pub", r"Permission denied \(publickey\). .* `ssh-copy-id`"),
    ],
)
def test_what_ssh_says_comes_with_a_remedy(ssh, emptied, said):
    (ssh.folder / emptied).write_text("")
    with pytest.raises(InputError, match=said):
        connect()


def test_a_remote_machine_whose_engine_is_not_running(ssh, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"ssh://{ALIAS}{ssh.folder}/none.sock")
    with pytest.raises(InputError, match=r"none\.sock: connect: no such file.*Start Docker there"):
        connect()


def test_a_docker_context_is_followed(ssh, monkeypatch, tmp_path):
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    for words in (["create", "box", "--docker", f"host=ssh://{ALIAS}"], ["use", "box"]):
        subprocess.run(["docker", "context", *words], check=True, capture_output=True)
    assert connect().description.endswith(f" at ssh://{ALIAS}")
    monkeypatch.setenv("DOCKER_CONTEXT", "typo")
    with pytest.raises(InputError, match="There is no Docker context typo"):
        connect()


@pytest.mark.parametrize("url", ["ssh://", "ssh://-V", "ssh://a:b", "ftp://a", "ssh://a:pw@b"])
def test_an_address_that_makes_no_sense(monkeypatch, url):
    monkeypatch.setenv("DOCKER_HOST", url)
    with pytest.raises(InputError, match="Cannot use DOCKER_HOST"):
        chosen_docker_host()


def test_over_tls_streams_are_whole_and_the_server_is_verified(
    docker_client, container, monkeypatch, tmp_path
):
    if not shutil.which("socat"):
        lacking("needs socat")
    with tls_server(docker_client, make_certificates(tmp_path / "ours")) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert_streams_are_whole(connect(), container)
        monkeypatch.setenv("DOCKER_CERT_PATH", str(make_certificates(tmp_path / "others")))
        with pytest.raises(InputError, match="certificate verify failed"):
            connect()


def test_mounts_name_the_remote_machines_paths(lab, ssh):
    (lab.root / "grader").mkdir()
    score = {"command": "true", "direction": "maximize", "hidden": "./grader"}
    mounts = ["/only/on/the/box:/data", f"{lab.root}:/other"]
    task = load_task(lab.task(sandbox={"mounts": mounts}, score=score))
    assert task.sandbox.mounts[0] == "/only/on/the/box:/data:ro"
    assert not [text for text in warnings(task) if "mounted folder" in text]
    with pytest.raises(InputError, match=r"\./grader is on this machine, but the engine at ssh"):
        load_task(lab.task(sandbox={"mounts": ["./grader:/data"]}))
    with pytest.raises(InputError, match="there is no file or folder /only/on/the/box"):
        load_task(lab.task(sandbox={"kind": "bubblewrap", "mounts": mounts}))
