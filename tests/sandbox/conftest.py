import os
import uuid
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox import backend
from orchestrator.sandbox.base import RunIdentity, SandboxConfig, SandboxHooks
from orchestrator.sandbox.streamed.containers import workspace_name
from orchestrator.sandbox.streamed.sandbox import StreamedSandbox
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from tests.images import lacking

# These take minutes, so only `make test-engines` adds them.
ENGINES = ["over_ssh", "on_podman", "on_rootless_podman"] if os.environ.get("ALL_ENGINES") else []
CONTAINERS = ["debian", "busybox", "streamed", *ENGINES]
ISOLATED = [*CONTAINERS, "bubblewrap"]
EVERY = [*ISOLATED, "host"]


class Yard:
    """Makes sandboxes of one kind, and removes them."""

    def __init__(self, request, folder):
        self.kind, self.folder = request.param, folder
        self.spec = {"kind": self.kind}
        if self.kind == "streamed":
            self.spec = {"image": request.getfixturevalue("debian_image"), "transport": "stream"}
        elif self.kind in ENGINES:
            self.spec = {"image": request.getfixturevalue("debian_image")}
            for name, value in request.getfixturevalue(self.kind).env.items():
                request.getfixturevalue("monkeypatch").setenv(name, value)
        elif self.kind in CONTAINERS:
            self.spec = {"image": request.getfixturevalue(f"{self.kind}_image")}
        self.owner = RunIdentity(uuid.uuid4().hex[:8], folder, folder / "sandboxes")
        self.host_workspace = folder / "work space"
        self.shells, self.starts = [], []
        self.hosts = []
        self.relay_failures = []

    def shell(self, name="lane", start_from=None, grader=None, values=None, **spec):
        if self.kind == "on_rootless_podman" and spec.keys() & {"mounts", "memory", "pids"}:
            pytest.skip("its user may not enter our folders, and may have no cgroups")
        try:
            self.backend = backend(SandboxSpec(**self.spec, **spec), self.owner)
        except InputError as error:
            lacking(f"needs {self.kind}: {error}")
        image = start_from or self.backend.image(print)
        network = self.backend.spec.network
        plan = SandboxConfig(
            name, image, self.host_workspace, network, grader, resident=True, secrets=values or {}
        )
        hooks = SandboxHooks(
            self.starts.append,
            on_host=lambda *heard: self.hosts.append(heard),
            on_relay_failure=self.relay_failures.append,
        )
        self.shells.append(self.backend.sandbox(plan, hooks))
        return self.shells[-1]

    @property
    def workspace(self):
        """Where the files really are. Looking there does not involve the sandbox."""
        return self.volume("workspace") or self.host_workspace

    @property
    def io(self):
        return self.volume("io") or self.shells[0].runtime.folder / "io"

    def volume(self, name):
        shell = self.shells[0]
        if not isinstance(shell, StreamedSandbox):
            return None
        if os.geteuid():
            lacking("needs root, to look into the engine's volumes")
        name = workspace_name(shell.config, self.owner) if name == "workspace" else f"lane-{name}"
        engine = self.backend.client
        if engine.is_podman:
            volumes = Path(engine.host.socket_path).parents[2] / "volumes"
        else:
            volumes = Path(engine.info()["DockerRootDir"], "volumes")
        return volumes / self.owner.marker(name) / "_data"


def _marked(kinds):
    """One kind of container is enough for the quick tests."""
    slow = ("busybox", "streamed")
    return [pytest.param(x, marks=pytest.mark.slow) if x in slow else x for x in kinds]


@pytest.fixture(params=_marked(EVERY))
async def yard(request, tmp_path):
    yard = Yard(request, tmp_path)
    yield yard
    for shell in yard.shells:
        if shell.runtime.folder.exists():
            await shell.chown_to_host()
        shell.close()
        shell.runtime.remove()
    for shell in yard.shells:
        if isinstance(shell, StreamedSandbox):
            shell.runtime.containers.delete_workspace()


@pytest.fixture
def shell(yard):
    return yard.shell()


def only(*kinds):
    return pytest.mark.parametrize("yard", _marked(kinds), indirect=True)
