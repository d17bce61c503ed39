"""Whole runs in a real cluster."""

import json
import shutil

import pytest

import orchestrator
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.sandbox.kubernetes import locations
from tests.engines import test_same_result as same_result
from tests.fakes import bash, http_error
from tests.harness import SCORE, VALUE, in_turn, wait_for, working
from tests.kubernetes.conftest import ON_POD, evict, objects
from tests.terminal.rig import Terminal

pytestmark = pytest.mark.kubernetes

SETUP = {"command": "echo from-setup > /opt/setup", "network": False}
NO_CREDIT = http_error(402, "No credit")


@pytest.fixture
def lab(cluster, lab):
    """In this order, it cleans up while it can still reach the cluster."""
    return lab


def answers(lab):
    return [answered.result.text for answered in lab.events(e.CallAnswered)]


def lanes_pod(cluster):
    names = (pod["metadata"]["name"] for pod in objects(cluster, "pods"))
    return next((name for name in names if name.endswith("-lane-1")), None)


def wait_for_file(cluster, name):
    wait_for(lambda: list(cluster.folder.glob(f"volumes/*/files/{name}")), timeout=300)


@pytest.fixture
def pod():
    return same_result.Place(ON_POD, False, None)


def test_the_same_task_gives_the_same_result_as_on_docker(request, lab, cluster):
    same_result.test_the_same_task_gives_the_same_result(request, lab, "pod")
    assert objects(cluster) == []


def test_a_run_carries_on_after_its_pod_is_evicted(lab, cluster):
    work = "echo 5 > value; echo mine > /opt/mine; touch before-eviction; sleep 999"
    lab.serve(in_turn(work, "cat value /opt/*; score"))
    keys = {"setup": SETUP, "score": SCORE, "budget": {"steps": 2}, "reset": {"steps": 9}}
    run = lab.start("run", lab.task(VALUE, sandbox=ON_POD, **keys))
    wait_for_file(cluster, "before-eviction")
    evict(cluster, lanes_pod(cluster))
    said = "".join(run.communicate(timeout=400))
    assert run.returncode == 0, said
    assert answers(lab)[1].startswith("5\nfrom-setup\n")
    assert any("had to be made again" in seen.last for seen in lab.provider.requests)
    assert lab.status()["best"] == 5
    assert "cannot know that the cluster enforces it" in " ".join(said.split())
    assert objects(cluster) == []


def test_lanes_get_the_leaders_packages_and_a_separate_scorer_its_artifacts(lab, cluster):
    look = "cat /opt/lib; ls /opt/mine mine 2>&-; touch /opt/mine mine"
    script = in_turn("echo installed > /opt/lib; echo 4 > value", look, look)
    score = {"command": "cat /workspace/value", "direction": "maximize", "in": "separate"}
    score["artifacts"] = ["/workspace/value", "/missing"]
    fork = {"lanes": 2, "share": "25%", "at": ["25%"]}
    status = lab.run(script, VALUE, strategy="continue", fork=fork, score=score, sandbox=ON_POD)
    assert answers(lab)[1:3] == ["installed"] * 2
    assert (status["baseline"], status["best"]) == (1, 4)
    assert objects(cluster) == []


def test_a_comparison_runs_setup_once_and_its_runs_side_by_side(lab, cluster):
    lab.serve(working(lambda seen: bash("cp /opt/stamp stamp; echo 2 > value")))
    setup = {"command": "head -c 9 /dev/urandom | base64 > /opt/stamp", "network": False}
    keys = {"score": SCORE | {"editable": ["value", "stamp"]}, "budget": {"steps": 1}}
    compare = {"arms": ["memento", "continue"], "repeats": 1}
    task = lab.task(VALUE, sandbox=ON_POD, setup=setup, compare=compare, **keys)
    comparing = lab.start("compare", task, "--jobs", 2)
    said = "".join(comparing.communicate(timeout=500))
    assert comparing.returncode == 0, said
    assert locations.of_run(RunFolder(next(lab.runs.glob("*/runs")).parent).sandboxes)
    first, second = (path.read_text() for path in lab.runs.glob("*/runs/*/workspace/stamp"))
    assert first == second != ""
    assert objects(cluster) == []


def test_a_paused_run_is_moved_and_keeps_to_its_cluster_and_its_packages(lab, cluster):
    script = in_turn("echo later > /opt/later; echo mine > file", NO_CREDIT, "cat /opt/* file")
    lab.run(script, sandbox=ON_POD, setup=SETUP, budget={"steps": 2}, reset={"steps": 9})
    assert lab.cli("shell", "run", "--", "cat /opt/later") == "later\n"
    kubeconfig = lab.root / "kubeconfig"
    settings = json.loads(kubeconfig.read_text())
    settings["contexts"][0]["context"]["namespace"] = "another"
    kubeconfig.write_text(json.dumps(settings))
    moved = lab.folder.path.rename(lab.runs / "moved")
    assert orchestrator.resume(str(moved))["state"] == "finished"
    assert lab.provider.requests[-1].last.startswith("later\nfrom-setup\nmine")
    assert objects(cluster) == []


def test_a_person_enters_the_pod_and_clean_removes_only_ours(lab, cluster):
    lab.serve(in_turn("echo unsaved > work; sleep 999"))
    run = lab.start("run", lab.task(sandbox=ON_POD, setup=SETUP))
    wait_for_file(cluster, "work")
    terminal = Terminal(lab, "shell", "run")
    terminal.expect("live sandbox")
    terminal.type("echo has-$(cat work)\r")
    terminal.expect("has-unsaved")
    terminal.resize(40, 77)
    terminal.type("until stty size | grep '40 7.'; do sleep 0.1; done; exit 9\r")
    assert terminal.exit_code() == 9
    run.kill()
    run.wait()

    # A stranger's claim, and that of a colleague whose runs folder has the same path as ours.
    (ours,) = objects(cluster, "pvc")
    notes = {"key": "other-123456", "folder": str(lab.runs / "theirs"), "made-by": "1@elsewhere"}
    theirs = {
        "name": "orchestrate-other-123456-workspace",
        "labels": ours["metadata"]["labels"],
        "annotations": {f"orchestrate/{key}": value for key, value in notes.items()},
    }
    for metadata in ({"name": "stranger"}, theirs):
        wanted = {key: ours["spec"][key] for key in ("accessModes", "resources")}
        cluster.create(ours | {"metadata": metadata, "spec": wanted, "status": {}})
    listed = " ".join(lab.cli("list").split())
    assert "pod (running), network policy, volume claim, saved image" in listed
    assert "theirs" not in listed
    assert "can be resumed" in lab.cli("clean")
    assert not (lab.workspace / "work").exists()
    # With this machine's engine in reach, --all would also remove what real runs have there.
    lab.cli("clean", "--yes", "--all", env={"DOCKER_HOST": f"unix://{lab.root}/no-engine"})
    assert (lab.workspace / "work").read_text() == "unsaved\n"
    assert [x["metadata"]["name"] for x in objects(cluster)] == [theirs["name"], "stranger"]


def test_what_a_deleted_run_left_is_still_found(lab, cluster):
    lab.run(in_turn("true", NO_CREDIT), sandbox=ON_POD)
    shutil.rmtree(lab.runs)
    assert "removed a pod" in lab.cli("clean", "--yes")
    assert objects(cluster) == []


def test_doctor_tries_a_pod_and_a_run_shows_why_it_waits(lab, cluster):
    said = lab.cli("doctor", *(f"--set=sandbox.{key}={value}" for key, value in ON_POD.items()))
    assert "ran in the sandbox, on Kubernetes, in namespace research" in " ".join(said.split())
    lab.serve()
    task = lab.task(sandbox=ON_POD | {"gpus": 1, "start_timeout": "40s"})
    assert "did not start within 40s" in " ".join(lab.cli("run", task, code=2).split())
    assert any("Insufficient nvidia.com/gpu" in busy.what for busy in lab.events(e.Busy))
    assert objects(cluster) == []
