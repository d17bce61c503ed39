"""Real bubblewrap with a stand-in driver: which devices and files a sandbox gets."""

import pytest

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.local import nvidia
from tests.fakes.nvidia import DEVICES, install_driver
from tests.harness import in_turn
from tests.sandbox.conftest import only

LIST_GPUS = "echo /dev/nvidia[0-9]* >> seen"


@pytest.fixture
def devices(lab, monkeypatch):
    install_driver(lab.root / "driver", monkeypatch)
    folder = lab.root / "dev"
    folder.mkdir()
    for name in DEVICES:
        (folder / name).symlink_to("/dev/zero")
    monkeypatch.setattr(nvidia, "_DEVICES", folder)
    return folder


@pytest.mark.parametrize(
    ("wanted", "visible", "minors"),
    [
        ("all", None, "201"),
        (2, None, "20"),
        (("1",), None, "0"),
        (("GPU-cccc-3333",), None, "1"),
        ("all", "2,0", "12"),
        (1, "1,2", "0"),
        (("1",), "1,2", "1"),
        ("all", "GPU-bbbb", "0"),
    ],
)
def test_gpus_are_counted_among_those_allotted(devices, monkeypatch, wanted, visible, minors):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    inside = [word for word in nvidia.gpu_arguments(wanted) if word.startswith("/dev/")]
    assert inside == [f"/dev/{name}" for name in (*DEVICES[:3], *(f"nvidia{n}" for n in minors))]


@pytest.mark.parametrize(
    ("wanted", "variables", "complaint"),
    [
        (4, {}, "needs 4 GPUs"),
        (2, {"CUDA_VISIBLE_DEVICES": "1"}, "needs 2 GPUs"),
        (("GPU-aaaa-1111",), {"CUDA_VISIBLE_DEVICES": "1"}, r"may use only 0 \(GPU-bbbb-2222\)"),
        ("all", {"CUDA_VISIBLE_DEVICES": ""}, "may use none"),
        ("all", {"CUDA_VISIBLE_DEVICES": "7"}, "CUDA_VISIBLE_DEVICES names GPU 7"),
        ("all", {"SLURM_JOB_ID": "5"}, "--gres=gpu:1"),
        (1, {"CUDA_VISIBLE_DEVICES": "MIG-dddd"}, "whole GPUs"),
        (1, {"PATH": "/nowhere"}, "nvidia-smi was not found"),
    ],
)
def test_a_gpu_that_is_not_ours_is_refused(devices, monkeypatch, wanted, variables, complaint):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SandboxDown, match=complaint):
        nvidia.gpu_arguments(wanted)


def test_a_missing_gpu_fails_the_run_before_anything_is_spent(lab, devices):
    (devices / "nvidia2").unlink()
    status = lab.run(sandbox={"kind": "bubblewrap", "gpus": 1})
    assert status["reason"] == "bad_input"
    assert "/dev/nvidia2 is missing" in status["message"]
    assert not lab.provider.requests


@pytest.mark.slow
def test_the_agent_and_the_scorer_get_the_driver_and_only_their_gpu(lab, devices):
    look = (
        '{ command -v nvidia-smi >/dev/null && ls "$LD_LIBRARY_PATH" && ls -d /sys/class '
        '&& cat "$LD_LIBRARY_PATH/libcuda.so.1"; } >> seen'
    )
    status = lab.run(
        in_turn(LIST_GPUS, look),
        sandbox={"kind": "bubblewrap", "gpus": [2]},
        score={"command": "head -c 7 /dev/nvidia1 | wc -c", "direction": "maximize"},
        budget={"steps": 2},
    )
    assert status["best"] == 7
    assert (lab.workspace / "seen").read_text().splitlines() == [
        *("/dev/nvidia1", "libcuda.so.1", "libcuda.so.570.1", "libnvidia-ml.so.1"),
        *("/sys/class", "This is libcuda.so.570.1"),
    ]


@only("bubblewrap")
async def test_a_sandbox_is_kept_only_while_its_gpu_is_still_allotted(yard, devices, monkeypatch):
    seen = []
    for allotted in ("0", "0", "1"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allotted)
        result = await yard.shell(gpus=1).run("echo /dev/nvidia? /dev/shm/*; touch /dev/shm/kept")
        seen.append(result.text.strip())
    assert seen == [
        "/dev/nvidia2 /dev/shm/*",
        "/dev/nvidia2 /dev/shm/kept",
        "/dev/nvidia0 /dev/shm/*",
    ]
