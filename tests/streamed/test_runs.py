"""Whole runs whose sandbox shares no folder with the supervisor."""

import signal

import pytest

from orchestrator.journal import events as e
from orchestrator.runner.cleanup import leftovers
from orchestrator.sandbox.docker import container
from tests.fakes import http_error
from tests.harness import SCORE, VALUE, changes, in_turn, wait_for
from tests.processes import exit_code, spawn
from tests.supervisor.ledger import Ledger

pytestmark = pytest.mark.slow

NO_CREDIT = http_error(402, "No credit")
IN_CI = [("push", 1), ("pull", 1), ("scoring", 2)]


def containers(lab, docker_client):
    ours = {"label": f"orchestrate.folder={lab.folder.path}"}
    found = docker_client.containers.list(filters=ours, ignore_removed=True)
    return {each.name.partition("-lane-1")[2]: each for each in found}


def audit_kill_at(lab, streamed, point, turn):
    ledger = Ledger(lab, sandbox=streamed | {"mounts": [f"{lab.root}:{lab.root}:rw"]})
    assert exit_code(spawn("resume", "run", crash_at=(point, turn))) == -signal.SIGKILL
    lab.resume()
    ledger.audit()


@pytest.mark.parametrize(("point", "turn"), IN_CI)
def test_a_kill_at_a_named_point_is_resumed(lab, streamed, point, turn):
    audit_kill_at(lab, streamed, point, turn)


def test_a_user_who_is_not_root_works_scores_and_leaves_nothing_behind(lab, streamed):
    look = "id -u; echo $HOME; yes | head -n 1; bash -lc 'command -v score'; echo > value"
    script = in_turn(look, "echo 5 > value; mkdir logs; echo text > logs/a; score")
    status = lab.run(
        script,
        VALUE,
        sandbox=streamed | {"user": "nobody"},
        setup={"command": "echo made > by-setup", "network": False},
        snapshots={"exclude": ["logs"]},
        score=SCORE,
        budget={"steps": 3},
        reset={"steps": 9},
    )
    results = lab.provider.requests[-1].results
    assert results[0].split()[:4] == ["65534", "/nonexistent", "y", "/usr/local/bin/score"]
    assert status["best"] == 5
    assert (lab.workspace / "by-setup").read_text() == "made\n"
    assert (lab.workspace / "logs/a").read_text() == "text\n"
    assert {x.what for x in leftovers(lab.runs).get(lab.folder.path, [])} <= {"saved image"}


def test_a_paused_run_can_be_read_edited_and_cleaned_without_loss(lab, streamed, docker_client):
    work = "echo mine > file; echo kept > big.pt"
    script = in_turn(work, NO_CREDIT, "cat file; echo more >> big.pt", NO_CREDIT, "cat big.pt")
    keys = {"snapshots": {"exclude": ["*.pt"]}, "budget": {"steps": 3}, "reset": {"steps": 9}}
    lab.run(script, sandbox=streamed, **keys)
    mounts = [m for x in containers(lab, docker_client).values() for m in x.attrs["Mounts"]]
    assert {mount["Type"] for mount in mounts} == {"volume"}
    assert [path.name for path in lab.workspace.glob("[!.]*")] == ["file"]
    (lab.workspace / "file").write_text("edited")
    lab.resume()
    assert "removed a volume" in lab.cli("clean", "--yes")
    assert leftovers(lab.runs) == {}
    lab.resume()
    results = lab.provider.requests[-1].results
    assert [text.partition("\n[")[0] for text in results[1:]] == ["edited", "kept\nmore"]


def test_losing_the_sidecar_costs_the_command_but_no_job_or_file(lab, streamed, docker_client):
    job = "(while :; do echo . >> job; sleep 0.05; done) & echo 7 > value"
    lab.serve(in_turn(job, "exec sleep 6000", f"{changes('job')} && score"))
    keys = {"score": SCORE, "budget": {"steps": 3}, "reset": {"steps": 9}}
    process = spawn("run", lab.task(VALUE, sandbox=streamed, **keys))
    wait_for(lambda: len(lab.events(e.CallStarted)) == 2)
    running = containers(lab, docker_client)
    wait_for(lambda: any("sleep 6000" in row[-1] for row in running[""].top()["Processes"]))
    running["-sidecar"].kill()
    assert exit_code(process) == 0
    assert [x.value for x in lab.events(e.Scored)][:2] == [1, 7]
    assert lab.events(e.CallAnswered)[2].exit_code == 0


def test_an_image_without_python_is_refused_before_any_spending(lab, busybox_image):
    lab.serve()
    task = lab.task(sandbox={"image": busybox_image, "transport": "stream"})
    assert "needs python3 (3.9 or later) in the image" in lab.cli("run", task, code=2)
    assert lab.provider.requests == []


def test_a_volume_never_overwrites_what_a_mounted_sandbox_did_later(lab, in_docker, monkeypatch):
    script = in_turn("echo old > file", NO_CREDIT, "echo new > file", NO_CREDIT)
    with monkeypatch.context() as remote:
        remote.setattr(container, "choose_transport", lambda *_: "stream")
        lab.run(script, sandbox=in_docker, budget={"steps": 3}, reset={"steps": 9})
    for item in leftovers(lab.runs)[lab.folder.path]:
        if item.what != "volume":  # as if the run had come home, and left it on the other engine
            item.remove()
    lab.resume()
    assert "removed a volume" in lab.cli("clean", "--yes")
    assert (lab.workspace / "file").read_text() == "new\n"
