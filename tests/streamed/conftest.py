import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.sandbox.common.runtime import CONTROL, Pipes
from orchestrator.sandbox.streamed.connection import SERVER_COMMAND, Connection
from orchestrator.sandbox.streamed.workspace import WorkspaceCopy
from tests.sandbox.conftest import shell, yard  # noqa: F401


class Sides:
    """A run folder's copy of a workspace, and a real sidecar's program on a folder of its own."""

    def __init__(self, root):
        self.root = root
        self.here = root / "copy"
        self.there = root / "control/workspace"
        self.here.mkdir()
        self.there.mkdir(parents=True)
        self.received = 0  # bytes
        self.damage = bytes  # is applied to what is received
        self.processes = []
        self.restart()

    def restart(self):
        """As after a crash of the supervisor."""
        self.copy = WorkspaceCopy(self.here, self.root / "store", "workspace")
        command = [word.replace(CONTROL, str(self.there.parent)) for word in SERVER_COMMAND]
        ours, theirs = socket.socketpair()
        path = f"{os.environ.get('SIDECAR_PYTHON_DIR', Path(sys.executable).parent)}:/usr/bin:/bin"
        with theirs:
            self.processes.append(
                subprocess.Popen(command, stdin=theirs, stdout=theirs, env={"PATH": path})
            )
        descriptor = ours.detach()
        self.connection = Connection(Pipes(descriptor, descriptor, self._count))

    def _count(self, data):
        self.received += len(data)
        return self.damage(data)

    def push(self, volume="first"):
        self.copy.push_if_due(self.connection, volume, keeps_owner=True)

    def pull(self, *exclude, volume="first"):
        return self.copy.pull(self.connection, volume, exclude)


@pytest.fixture
def sides(tmp_path):
    sides = Sides(tmp_path)
    yield sides
    for process in sides.processes:
        process.kill()
        process.wait()
