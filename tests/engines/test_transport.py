"""What `sandbox.transport: auto` chooses, and how mounts are labelled and checked."""

import os
from dataclasses import replace

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox import backend
from orchestrator.sandbox.base import SandboxConfig
from orchestrator.sandbox.common.runtime import install_scripts
from orchestrator.sandbox.docker import transport
from orchestrator.sandbox.docker.client import connect
from orchestrator.sandbox.docker.create import create_container
from orchestrator.sandbox.docker.transport import choose_transport
from orchestrator.task.sections.sandbox.spec import SandboxSpec

AUTO = SandboxSpec()


@pytest.fixture
def desktop():
    """The local engine, which claims a kernel of its own, as Docker Desktop's does."""
    engine = connect()
    engine.about["KernelVersion"] = "6.10.14-linuxkit"
    return engine


def test_a_native_engine_mounts_without_starting_a_container(docker_client, owner):
    assert choose_transport(docker_client, AUTO, owner, "no-such-image") == "mount"
    assert choose_transport(docker_client, AUTO.but(transport="stream"), owner, "") == "stream"


def test_a_remote_engine_streams_and_cannot_be_told_to_mount(ssh, owner, busybox_image):
    assert choose_transport(connect(), AUTO, owner, busybox_image) == "stream"
    with pytest.raises(InputError, match="is remote, so it cannot mount"):
        backend(AUTO.but(transport="mount"), owner)


def test_any_other_engine_mounts_only_if_a_fifo_crosses(desktop, owner, busybox_image, monkeypatch):
    assert choose_transport(desktop, AUTO, owner, busybox_image) == "mount"
    # As in a virtual machine: it sees the folder, and has a FIFO of its own.
    own_fifo = f"rm /probe/fifo; mkfifo /probe/fifo; {transport._PROBE}"
    monkeypatch.setattr(transport, "_PROBE", own_fifo)
    assert choose_transport(desktop, AUTO, owner, busybox_image) == "stream"
    assert not desktop.api.containers(all=True, filters={"name": owner.key})
    assert not os.listdir(owner.store)


def test_a_run_keeps_the_transport_of_its_container(desktop, owner, busybox_image):
    config = SandboxConfig("lane", busybox_image, owner.folder / "work", False)
    runtime = backend(AUTO.but(transport="mount"), owner).runtime(config)
    assert choose_transport(desktop, AUTO, owner, "no-such-image") == "stream"  # the probe fails
    try:
        runtime.start()
        assert choose_transport(desktop, AUTO, owner, "no-such-image") == "mount"
    finally:
        runtime.remove()


@pytest.mark.parametrize("engine", ["docker_client", "podman"])
def test_under_selinux_only_our_own_mounts_are_labelled(request, engine, owner, busybox_image):
    request.getfixturevalue(engine)
    (owner.folder / "data").mkdir()
    made = backend(SandboxSpec(transport="mount", mounts=[f"{owner.folder}/data:/data"]), owner)
    made.client.facts = replace(made.client.facts, has_selinux=True)
    runtime = made.runtime(SandboxConfig("lane", busybox_image, owner.folder / "work", False))
    install_scripts(runtime)
    try:
        create_container(made.client, busybox_image, runtime.options(), made.spec)
        mounts = made.client.api.inspect_container(runtime.name)["Mounts"]
    finally:
        runtime.remove()
    assert {x["Destination"]: (x["RW"], "z" in x["Mode"]) for x in mounts} == {
        "/workspace": (True, True),
        "/.orchestrate/bin": (False, True),
        "/.orchestrate/io": (True, True),
        "/.orchestrate/mail": (True, True),
        "/data": (False, False),
    }


def test_doctor_fails_on_a_mount_that_the_sandbox_may_not_read(lab, busybox_image):
    (lab.root / "data").mkdir(mode=0o700)
    sandbox = {"image": busybox_image, "user": "12345", "mounts": ["./data:/data"]}
    said = " ".join(lab.cli("doctor", lab.task(sandbox=sandbox), code=2).split())
    assert "may not read the mount at /data" in said
