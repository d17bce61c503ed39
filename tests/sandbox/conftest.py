import uuid

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox import backend
from orchestrator.sandbox.base import RunIdentity, SandboxConfig, SandboxHooks
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from tests.images import lacking

CONTAINERS = ["debian", "busybox"]
ISOLATED = [*CONTAINERS, "bubblewrap"]
EVERY = [*ISOLATED, "host"]


class Yard:
    """Makes sandboxes of one kind, and removes them."""

    def __init__(self, request, folder):
        self.kind, self.folder = request.param, folder
        self.spec = {"kind": self.kind}
        if self.kind in CONTAINERS:
            self.spec = {"image": request.getfixturevalue(f"{self.kind}_image")}
        self.owner = RunIdentity(uuid.uuid4().hex[:8], folder, folder / "sandboxes")
        self.workspace = folder / "work space"
        self.shells, self.starts = [], []
        self.hosts = []
        self.relay_failures = []

    def shell(self, name="lane", start_from=None, grader=None, values=None, **spec):
        try:
            self.backend = backend(SandboxSpec(**self.spec, **spec), self.owner)
        except InputError as error:
            lacking(f"needs {self.kind}: {error}")
        image = start_from or self.backend.image(print)
        network = self.backend.spec.network
        plan = SandboxConfig(
            name, image, self.workspace, network, grader, resident=True, secrets=values or {}
        )
        hooks = SandboxHooks(
            self.starts.append,
            on_host=lambda *heard: self.hosts.append(heard),
            on_relay_failure=self.relay_failures.append,
        )
        self.shells.append(self.backend.sandbox(plan, hooks))
        return self.shells[-1]


@pytest.fixture(params=EVERY)
async def yard(request, tmp_path):
    yard = Yard(request, tmp_path)
    yield yard
    for shell in yard.shells:
        if shell.runtime.folder.exists():
            await shell.chown_to_host()
        shell.close()
        shell.runtime.remove()


@pytest.fixture
def shell(yard):
    return yard.shell()


def only(*kinds):
    return pytest.mark.parametrize("yard", kinds, indirect=True)
