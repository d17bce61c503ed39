"""What is installed works away from the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.cli.test_commands import ROOT

pytestmark = pytest.mark.slow
UV = shutil.which("uv") or str(ROOT / ".tools/bin/uv")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--wheel", "--out-dir", str(dist), str(ROOT))
    return next(dist.glob("*.whl"))


@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.soak)])
def test_an_installed_copy_runs_an_example(lab, debian_image, wheel, route):
    source = wheel if route == "wheel" else f"git+{ROOT.as_uri()}"
    run(UV, "venv", "--python", sys.executable, "env")
    locked = ("--frozen", "--no-emit-project", "--no-hashes", "--project", str(ROOT))
    (lab.root / "locked.txt").write_text(run(UV, "export", *locked))
    run(UV, "pip", "install", "--python", "env/bin/python", "-c", "locked.txt", str(source))
    run("env/bin/orchestrate", "init", "example", "--example", "server")
    assert "the task is done" in run("env/bin/orchestrate", "run", "example", "--rehearse")


def test_the_wheel_holds_every_example_prompt_script_and_page_asset(wheel):
    folders = ("orchestrator", "examples", "prompts", "sandboxes")
    tracked = run("git", "-C", str(ROOT), "ls-files", "-z", *folders).split("\0")[:-1]
    assert {name.split("/")[0] for name in tracked} == set(folders)
    wanted = {x if x.startswith("orchestrator/") else f"orchestrator/data/{x}" for x in tracked}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()
