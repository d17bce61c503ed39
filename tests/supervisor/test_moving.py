"""A run whose folder is moved keeps what it installed. A copy takes nothing from the original."""

import shutil
import subprocess
from itertools import product

import psutil
import pytest

import orchestrator
from orchestrator.errors import InputError
from orchestrator.runner.cleanup import leftovers
from tests.fakes import http_error
from tests.harness import in_turn

pytestmark = pytest.mark.slow

SETUP = {"command": "echo from-setup > ~/setup", "network": False}
LOOK = "cat ~/setup ~/later file; echo here > new"
ALL_KEPT = "from-setup\nlater\nmine"
NO_CREDIT = http_error(402, "No credit")
# A shared folder shows where a run's folder went. A streamed sandbox has none.
TRACEABLE = ["in_docker", "bubblewrap", "host"]
CONTAINERS = ["in_docker", "streamed"]


class Paused:
    """A run that has installed something, started a job and been paused."""

    def __init__(self, lab, sandbox, name):
        self.lab = lab
        self.name = name  # of its job
        self.elsewhere = lab.root / "else where"
        self.elsewhere.mkdir()
        work = f"echo later > ~/later; echo mine > file; (exec -a {name} sleep 600) &"
        script = in_turn(work, NO_CREDIT, LOOK, LOOK)
        lab.run(script, sandbox=sandbox, setup=SETUP, budget={"steps": 2}, reset={"steps": 9})

    @property
    def has_job(self):
        processes = psutil.process_iter(["cmdline"])
        return any((process.info["cmdline"] or [""])[0] == self.name for process in processes)

    def copy(self, to):
        subprocess.run(["cp", "-a", self.lab.folder.path, to], check=True)
        return to

    def resume(self, folder):
        """What the agent is told, and what it then finds."""
        first = len(self.lab.provider.requests)
        assert orchestrator.resume(str(folder))["state"] == "finished"
        assert (folder / "workspace/new").exists()
        told, found = self.lab.provider.requests[first : first + 2]
        return told.last, found.last

    def left(self):
        """By folder's name, what is left of this test's runs."""
        found = leftovers(self.lab.runs) | leftovers(self.elsewhere)
        return {path.name: sorted(item.what for item in items) for path, items in found.items()}


@pytest.fixture
def paused(request, lab, tmp_path):
    kind = getattr(request, "param", "in_docker")
    sandbox = request.getfixturevalue(kind) if kind in CONTAINERS else {"kind": kind}
    paused = Paused(lab, sandbox, f"job-in-{tmp_path}")
    assert paused.has_job
    yield paused
    for runs_dir in (paused.elsewhere, lab.runs):
        for items in leftovers(runs_dir).values():
            for item in items:
                item.remove()


@pytest.mark.parametrize(
    ("paused", "across_disks"),
    [*product(TRACEABLE, [False, True]), ("streamed", True)],
    indirect=["paused"],
)
def test_a_moved_run_keeps_what_it_installed_and_is_told_of_its_jobs(lab, paused, across_disks):
    moved = paused.elsewhere / "moved"
    if across_disks:
        paused.copy(moved)
        shutil.rmtree(lab.folder.path)
    else:
        lab.folder.path.rename(moved)
    assert "removed" not in lab.cli("clean")
    assert "moved: kept, because it can be resumed" in lab.cli("clean", "--runs-dir", moved.parent)

    told, found = paused.resume(moved)
    assert "installed packages are intact, but every background job is gone" in told
    assert "may be gone" not in told
    is_host = "kind: host" in (moved / "task.yaml").read_text()
    assert (f"The workspace is now {moved}/workspace" in told) == is_host
    assert found.startswith(ALL_KEPT)
    assert not paused.has_job
    assert "run" not in paused.left()
    lab.cli("clean", "--runs-dir", moved.parent)
    assert paused.left() == {}


@pytest.mark.parametrize(
    ("paused", "original_moves"),
    [*product(TRACEABLE, [False, True]), pytest.param("streamed", False, marks=pytest.mark.soak)],
    indirect=["paused"],
)
def test_a_copy_takes_nothing_from_the_original(lab, paused, original_moves):
    copy = paused.copy(paused.elsewhere / "copy")
    original = lab.folder.path
    if original_moves:
        (lab.root / "third place").mkdir()
        original = original.rename(lab.root / "third place/run")
    try:
        told, _ = paused.resume(copy)
        assert "every background job is gone" in told
        lab.cli("clean", "--yes", "--runs-dir", copy.parent)
        assert paused.has_job
        told, found = paused.resume(original)
        assert ("job is gone" in told) == original_moves
        assert found.startswith(ALL_KEPT)
    finally:
        lab.cli("clean", "--yes", "--runs-dir", original.parent)


@pytest.mark.parametrize("paused", TRACEABLE, indirect=True)
def test_clean_finds_what_a_moved_run_left(lab, paused):
    lab.folder.path.rename(paused.elsewhere / "moved")
    assert "nothing to remove" in lab.cli("clean", "--yes")
    assert paused.has_job
    assert "moved: removed" in lab.cli("clean", paused.elsewhere / "moved", "--yes")
    assert not paused.has_job
    assert paused.left() == {}


def test_after_a_reboot_a_renamed_run_is_told_from_its_copy(lab, paused, docker_client):
    ours = {"label": f"orchestrate.folder={lab.folder.path}"}
    (container,) = docker_client.containers.list(filters=ours)
    container.stop(timeout=0)
    copy = paused.copy(lab.runs / "a-copy")
    renamed = lab.folder.path.rename(lab.runs / "renamed")
    assert paused.left() == {"renamed": ["container (exited)", "saved image"]}
    assert "later\n" not in paused.resume(copy)[1]
    assert paused.resume(renamed)[1].startswith(ALL_KEPT)


def test_a_copy_put_in_the_place_of_a_moved_run_waits_for_that_run(lab, paused):
    copy = paused.copy(paused.elsewhere / "copy")
    moved = lab.folder.path.rename(paused.elsewhere / "moved")
    copy.rename(lab.folder.path)
    with pytest.raises(InputError, match="Resume that run first, or rename this folder"):
        lab.resume()
    assert paused.resume(moved)[1].startswith(ALL_KEPT)


def test_the_container_of_a_deleted_run_is_removed_on_request(lab, paused):
    shutil.rmtree(lab.folder.path)
    assert "may only have been moved" in lab.cli("clean")
    assert "run: removed a container" in lab.cli("clean", "--yes")
    assert paused.left() == {}
