"""What is installed works away from the checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.cli.test_commands import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
UV = shutil.which("uv") or str(ROOT / ".tools/bin/uv")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_an_example(lab, debian_image, route):
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run(UV, "build", "--wheel", "--out-dir", "dist", str(ROOT))
        (source,) = (lab.root / "dist").glob("*.whl")
    run(UV, "venv", "--python", sys.executable, "env")
    locked = ("--frozen", "--no-emit-project", "--no-hashes", "--project", str(ROOT))
    (lab.root / "locked.txt").write_text(run(UV, "export", *locked))
    run(UV, "pip", "install", "--python", "env/bin/python", "-c", "locked.txt", str(source))
    shutil.copytree(ROOT / "examples/server", "example")
    assert "the task is done" in run("env/bin/orchestrate", "run", "example", "--rehearse")
    assert list(lab.root.glob("env/lib/*/site-packages/orchestrator/data/sandboxes/Dockerfile"))
