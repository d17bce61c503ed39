"""What is asked of the engine, where this machine cannot show the effect."""

import pytest

from orchestrator.sandbox import backend
from orchestrator.sandbox.base import RunIdentity, SandboxConfig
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
