"""The images that tests run on, made from this machine's packages before any thought of a pull."""

import fcntl
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox.docker import client as engine
from orchestrator.sandbox.docker import images
from orchestrator.support.resources import shipped
from orchestrator.task.sections.sandbox.spec import SandboxSpec

BUSYBOX = "orchestrate-test-busybox"


def lacking(why):
    """Skip a test for want of something on this machine. CI must have everything."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{why} (CI=true, so this is not skipped)", pytrace=False)
    pytest.skip(why)


def client():
    try:
        return engine.connect()
    except InputError:
        lacking("needs Docker, and no engine answers")


@contextmanager
def one_worker_at_a_time():
    with open(Path(tempfile.gettempdir()) / f"orchestrate-images-{os.getuid()}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def debian(docker):
    """The default sandbox image."""
    with one_worker_at_a_time():
        if not images.find(docker, images.LOCAL_BASE) and shutil.which("mmdebstrap"):
            subprocess.run(["sh", shipped("sandboxes") / "make-base.sh"], check=False)
        try:
            return images.provide(docker, SandboxSpec(), (), print)
        except InputError:
            lacking("needs a Docker image: install mmdebstrap, or allow a pull")


def busybox(docker):
    """An image with nothing in it but busybox."""
    with one_worker_at_a_time():
        if not images.find(docker, BUSYBOX):
            binary = shutil.which("busybox")
            if not binary or subprocess.run(["ldd", binary], capture_output=True).returncode == 0:
                lacking("needs a busybox image: install busybox-static")
            docker.api.import_image_from_data(_busybox_root(binary), repository=BUSYBOX)
    return BUSYBOX


def _busybox_root(binary):
    applets = subprocess.check_output([binary, "--list"], text=True).split()
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as tar:
        tar.add(binary, "bin/busybox")
        for name in set(applets) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
        folder = tarfile.TarInfo("tmp")
        folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(folder)
    return data.getvalue()
