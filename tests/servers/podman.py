"""A real Podman service, rootful or rootless, that shares only folders with this machine.

It has its own mounts, network and process ids, so it cannot disturb Docker's firewall rules, and
nothing that it started outlives it.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from orchestrator.sandbox.docker.client import Engine
from orchestrator.support.docker_host import DockerHost
from tests.harness import wait_for
from tests.images import lacking

ROOTLESS_UID = 54321  # that of tests.users
_CONFIG = """\
[containers]
default_ulimits = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
"""
_START = """
set -e
for private in /run /var/lib/cni /var/lib/containers; do
    if [ -d $private ]; then mount -t tmpfs none $private; fi
done
mount -t tmpfs -o "mode=711,uid=$(stat -c %u .),gid=$(stat -c %g .)" none storage
cp -r cdi /run/cdi
for file in passwd subuid subgid; do mount --bind $file /etc/$file; done
"$@" &
wait
"""


def _gpus():
    """Two devices, described as `nvidia-ctk cdi generate` would, with /dev/null behind each."""
    nodes = [{"path": f"/dev/nvidia{n}", "hostPath": "/dev/null"} for n in range(2)]
    named = {"0": nodes[:1], "1": nodes[1:], "all": nodes}
    devices = [{"name": x, "containerEdits": {"deviceNodes": named[x]}} for x in named]
    return {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}


class PodmanServer:
    """`env` points a supervisor at it, and `client` is a connection of the test's own."""

    def __init__(self, folder, rootless):
        self.folder = folder
        self.runtime_dir = folder / "run"
        self.socket = self.runtime_dir / "podman" / "podman.sock"
        self.env = {"DOCKER_HOST": f"unix://{self.socket}"}
        self._uid = ROOTLESS_UID if rootless else 0
        self._write_files()
        become = ["setpriv", f"--reuid={self._uid}", f"--regid={self._uid}", "--clear-groups"]
        isolate = ["setpriv", "--pdeathsig=KILL", "unshare", "--kill-child"]
        isolate += ["--mount", "--net", "--pid", "--mount-proc"]
        podman = [shutil.which("podman"), f"--root={folder}/storage"]
        podman += [f"--volumepath={folder}/volumes"]  # where a test can look
        podman += ["--storage-driver=overlay", "system", "service", "--time=0"]
        variables = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "XDG_RUNTIME_DIR": str(self.runtime_dir),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
        }
        with open(folder / "log", "w") as log:
            self._process = subprocess.Popen(
                [*isolate, "sh", "-c", _START, "sh", *become, *podman, self.env["DOCKER_HOST"]],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.client = None

    def _write_files(self):
        folder = self.folder
        self.socket.parent.mkdir(parents=True)
        for name in ("cdi", "storage"):
            (folder / name).mkdir()
        (folder / "cdi" / "nvidia.json").write_text(json.dumps(_gpus()))
        (folder / "containers.conf").write_text(_CONFIG)
        accounts = f"root:x:0:0::/root:/bin/sh\nme:x:{ROOTLESS_UID}:{ROOTLESS_UID}::{folder}:\n"
        (folder / "passwd").write_text(accounts)
        for name in ("subuid", "subgid"):
            (folder / name).write_text("me:200000:65536\n")
        for path in (folder, self.runtime_dir, self.socket.parent):
            os.chown(path, self._uid, self._uid)
        folder.chmod(0o711)

    def answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(OSError):
            self.client = Engine(DockerHost(self.env["DOCKER_HOST"]))
        return self.client is not None

    def load(self, docker_client, image):
        """Copy an image from Docker. Its id is the same in both."""
        self.client.images.load(docker_client.images.get(image).save(named=True))
        return image

    def stop(self):
        try:
            for container in self.client.api.containers(all=True) if self.client else ():
                self.client.api.stop(container, timeout=0)
                self.client.api.remove_container(container, force=True)  # and so its cgroup
        finally:
            self._process.kill()
            self._process.wait()


@contextmanager
def podman_server(rootless=False):
    if os.geteuid():
        pytest.skip("only root can give Podman namespaces of its own")
    if not all(map(shutil.which, ("podman", "fuse-overlayfs", "newuidmap"))):
        lacking("needs podman, fuse-overlayfs and uidmap")
    with tempfile.TemporaryDirectory(
        prefix="podman-", dir="/tmp", ignore_cleanup_errors=True
    ) as at:
        server = PodmanServer(Path(at), rootless)
        try:
            wait_for(server.answers)
            yield server
        finally:
            server.stop()
