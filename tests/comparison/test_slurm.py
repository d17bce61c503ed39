"""The recipes of docs/slurm.md, read from that page, on a real SLURM with stand-in GPUs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from tests.comparison.rig import MARKED, write_task
from tests.fakes import bash
from tests.fakes.nvidia import install_driver
from tests.harness import in_turn, wait_for, working
from tests.servers import slurm

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(900)]

PAGE = (Path(__file__).parents[2] / "docs" / "slurm.md").read_text()
LOOK = "echo /dev/nvidia? >> trace"
# Only the first time, so that a command that is run twice shows in the trace and does not hang.
HANG = "echo long >> trace; [ -e begun ] || { touch begun; sleep 600; }"


def from_page(word):
    """The first block of code that has this word in it."""
    return next(x for x in re.findall(r"(?s)```\w+\n(.*?)```", PAGE) if word in x)


TASK = YAML(typ="safe").load(from_page("sandbox:"))


@pytest.fixture
def cluster(lab, monkeypatch):
    install_driver(lab.root / "driver", monkeypatch)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(lab.root))
    monkeypatch.setenv("DASK_JOBQUEUE__SLURM__INTERFACE", "lo")
    with slurm.cluster(monkeypatch):
        yield
    for log in lab.root.glob("slurm-*.out"):
        print(log.name, log.read_text())


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True)


def submit(*arguments):
    return subprocess.check_output(["sbatch", "--parsable", *arguments], text=True).strip()


def test_a_node_rehearses_the_task_only_in_a_job_that_has_a_gpu(lab, cluster):
    write_task(lab, **TASK)
    check = from_page("srun")
    with_gpu = shell(check)
    assert with_gpu.returncode == 0, with_gpu.stdout + with_gpu.stderr
    without = shell(check.replace("--gres=gpu:1", ""))
    assert without.returncode == 2
    assert "SLURM gave this job no GPU" in without.stdout + without.stderr


def test_a_cancelled_run_goes_on_in_a_new_job_with_that_jobs_gpu(lab, cluster):
    lab.serve(in_turn(LOOK, HANG, LOOK))
    write_task(lab, budget={"steps": 3}, reset={"steps": 9}, **TASK)
    (lab.root / "night.sbatch").write_text(from_page("#SBATCH"))
    run = RunFolder(lab.runs / "night")

    first = submit("night.sbatch")
    wait_for((run.workspace() / "begun").exists, timeout=300)
    assert lab.status("night")["state"] == "running"
    subprocess.check_call(["scancel", first])
    wait_for(lambda: not slurm.jobs(), timeout=300)
    assert (lab.status("night")["state"], lab.status("night")["reason"]) == (
        "interrupted",
        "signal",
    )

    someone_else = submit("--gres=gpu:1", "--mem=1G", "--wrap", "sleep 600")
    wait_for(lambda: slurm.jobs()[someone_else] == "RUNNING")
    second = submit("night.sbatch")
    wait_for(lambda: second not in slurm.jobs(), timeout=300)
    status = lab.status("night")
    assert (status["state"], len(status["instances"])) == ("finished", 1)
    assert (run.workspace() / "trace").read_text().split() == [
        "/dev/nvidia2",
        "long",
        "/dev/nvidia0",
    ]


def test_a_comparison_outlives_the_cancelling_of_all_its_jobs(lab, cluster):
    steps = (LOOK, HANG, "echo 4 > value")
    lab.serve(working(lambda seen: bash(steps[seen.turn])))
    write_task(lab, budget={"steps": 3}, reset={"steps": 9}, **TASK)
    assert shell(from_page("openssl")).returncode == 0
    assert (lab.root / "dask.pem").stat().st_mode & 0o077 == 0
    (lab.root / "compare.py").write_text(from_page("SLURMCluster"))
    runs = [RunFolder(lab.runs / "run-compare" / "runs" / f"{arm}-1") for arm in MARKED]

    with subprocess.Popen([sys.executable, "compare.py"]) as recipe:
        try:

            def all_have_begun():
                assert recipe.poll() is None
                return all((run.workspace() / "begun").exists() for run in runs)

            wait_for(all_have_begun, timeout=300)
            subprocess.check_call(["scancel", *slurm.jobs()])
            assert recipe.wait(400) == 0
        finally:
            recipe.terminate()

    gpus = set()
    for run in runs:
        gpu, *rest = (run.workspace() / "trace").read_text().split()
        gpus.add(gpu)
        assert rest == ["long"]
        assert len({event.pid for event in lab.events(e.SupervisorStarted, folder=run)}) == 2
        assert (lab.status(run.path)["state"], lab.status(run.path)["best"]) == ("finished", 4)
    assert len(gpus) == 2
    assert re.search(
        r"Registered to: +tls://", "".join(x.read_text() for x in lab.root.glob("*.out"))
    )
    wait_for(lambda: not slurm.jobs(), timeout=300)
