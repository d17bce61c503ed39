"""`run --from`: a new run from another's files and note."""

import os
import shutil
import signal

import pytest

import orchestrator
from orchestrator.errors import InputError
from orchestrator.export.write import ExportRequest, export_run
from orchestrator.report.write import write_index
from tests.branching.rig import Child, noting, run_parent
from tests.export.rig import changes, contents, git, repository
from tests.fakes import bash
from tests.harness import SCORE, VALUE, in_turn, wait_for, wants_note, working
from tests.processes import exit_code, spawn
from tests.report.pages import MARKUP, report, words


@pytest.mark.slow
def test_a_child_has_the_files_and_note_of_its_point_and_outlives_its_parent(lab):
    run_parent(lab, goal=f"Make it big. {MARKUP}")
    before = contents(lab.folder.path)
    keys = {"goal": "Make it odd.", "budget": {"steps": 2}, "reset": {"steps": 1}}
    child = Child(lab, "run@instance:1", carry=["note"], **keys)
    assert contents(lab.folder.path) == before
    assert (child.status["baseline"], child.status["spent"]["steps"]) == (3, 2)
    assert child.status["parent"] == {"name": "run", "point": "instance:1"}
    assert git(child.workspace, "log", "-1", "--format=%s") == "Mine"
    assert "These files" not in child.warnings

    first, second = child.openings
    assert "Finding 1." in first
    assert "Finding 2." not in first
    assert "written in that run, not in this one. That run had another goal" in first
    assert "Finding 3." in second
    assert "Finding 1." not in second
    assert (
        "carry over what still holds" in [x for x in lab.provider.requests if wants_note(x)][2].last
    )

    grandchild = Child(lab, "child@best", name="a@b", without_note=True)
    assert "Finding" not in grandchild.openings[0]
    assert grandchild.status["parent"] == {"name": "child", "point": "attempt:0"}

    page = report(child.folder)
    assert 'href="../run/report.html"' in page
    assert 'href="../a%40b/report.html"' in page
    assert "began from run at instance:1, which scored 3 there, with a note" in words(page)
    assert MARKUP not in page
    assert 'href="../child/report.html"' in report(lab.folder)
    index = write_index(lab.runs).read_text()
    assert '<li class="depth-2"><a href="./a%40b/report.html">' in index
    assert MARKUP not in index

    shutil.rmtree(lab.folder.path)
    assert orchestrator.resume("child", settings=["budget.steps=3"])["spent"]["steps"] == 3
    export_run(child.folder, ExportRequest(folder=lab.root / "out"))
    assert (lab.root / "out/value").read_text() == "3\n"
    Child(lab, "a@b", name="run")  # another run takes the deleted parent's name
    page = report(child.folder)
    assert "That run is no longer here." in page
    assert "../run/report.html" not in page


@pytest.mark.parametrize("exclude", [[], pytest.param(["grader"], marks=pytest.mark.slow)])
def test_a_folder_that_only_the_child_hides_does_not_come_with_the_parents_history(lab, exclude):
    repository(lab.root / "source", VALUE | {"grader/answers": "42\n"})
    work = in_turn("echo 5 > value; git commit -qam Five")
    workspace = {"source": "./source", "exclude": exclude}
    lab.run(work, workspace=workspace, score=SCORE, budget={"steps": 1}, carry=[])
    hiding = SCORE | {"hidden": "./source/grader"}
    child = Child(lab, "run", score=hiding)
    assert child.status["baseline"] == 5
    assert not (child.workspace / "grader").exists()
    assert not git(child.workspace, "log", "--all", "--", "grader")
    assert "could read grader" in child.warnings
    with pytest.raises(InputError, match="Give this task a workspace"):
        Child(lab, "run", name="bare", workspace=None, score=hiding)


@pytest.mark.slow
def test_a_child_of_a_changed_run_hears_of_its_earlier_goal_and_secrets(lab, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-secret-value")
    sandbox = {"kind": "host", "secrets": ["TOKEN"]}
    lab.run(noting(), VALUE, score=SCORE, sandbox=sandbox, budget={"steps": 1})
    lab.resume("goal=Make it smaller.", "sandbox.secrets=null", "budget.steps=2")
    child = Child(lab, "run@instance:1", goal="Make it smaller.")
    assert "<earlier_goal>\nMake it better." in child.openings[0]
    assert "had the secrets TOKEN" in child.warnings
    assert "had the same goal" in Child(lab, "run", "late", goal="Make it smaller.").openings[0]


@pytest.mark.slow
def test_the_scorer_and_setup_are_the_childs_and_never_what_the_parents_agent_left(lab):
    source = lab.root / "source"
    files = {"value": "1\n", "grade.sh": "cat value\n", "old": "", "both": "given\n"}
    repository(source, files)
    guarded = {"command": "sh grade.sh", "direction": "maximize", "protect": ["grade.sh"]}
    work = "echo 5 > value; echo agent > both; git commit -qam Five; echo 'echo 99' > grade.sh"
    lab.run(in_turn(work), score=guarded, setup="echo one > made", budget={"steps": 1})

    (source / "grade.sh").write_text("expr $(cat value) '*' $(cat factor)\n")
    (source / "both").write_text("person\n")
    (source / "old").unlink()
    setup = "mkdir data; echo big > data/set; echo 2 > factor; echo two > made"  # not repeatable
    child = Child(lab, "run", score=guarded, setup=setup, snapshots={"exclude": ["data"]})
    assert child.status["baseline"] == 10
    assert [child.read(name) for name in ("made", "both", "data/set")] == ["two", "agent", "big"]
    assert not (child.workspace / "old").exists()
    assert "and not as in run@instance:1: data/set, factor, grade.sh, made, old." in child.warnings
    assert "changed in this task's workspace since that run began: both." in child.warnings

    export_run(child.folder, ExportRequest(branch="out"))
    assert "Five" in git(source, "log", "--format=%s", "out")
    assert "M value" in changes(source)
    assert git(source, "show", "out:grade.sh").startswith("expr")

    # With no workspace of its own, guarded files are those that the parent began with.
    assert Child(lab, "run", name="bare", workspace=None, score=guarded).status["baseline"] == 5

    (source / "value").write_text("7\n")
    (source / "grade.sh").write_text("cat value\n")
    editable = SCORE | {"command": "sh grade.sh"}
    assert Child(lab, "run@0", name="start", score=editable).status["baseline"] == 1
    child = Child(lab, "run", name="editable", score=editable)
    assert (child.status["baseline"], child.read("grade.sh")) == (5, "cat value")


@pytest.mark.slow
def test_latest_is_the_workspace_of_a_parent_that_is_still_working(lab):
    def step(seen):
        if "Other" in seen.raw or seen.turn:
            return bash("true")
        return bash(f"echo 8 > value; touch busy; until [ -e {lab.root}/go ]; do sleep 0.05; done")

    lab.serve(working(step))
    parent = spawn("run", lab.task(VALUE, score=SCORE, budget={"steps": 1}))
    wait_for((lab.workspace / "busy").exists)
    with pytest.raises(
        InputError, match=r"Instance 1 of run has not ended.* best, latest, attempt:0"
    ):
        Child(lab, "run@instance:1")
    child = Child(lab, "run", goal="Other.")
    (lab.root / "go").touch()
    assert exit_code(parent) == 0
    assert child.status["baseline"] == 8
    assert "Instance 1 of run has not ended" in child.warnings


def test_a_rehearsal_is_a_parent_only_to_a_rehearsal(lab):
    task = lab.task(VALUE, score=SCORE, rehearsal=["echo 6 > value"])
    orchestrator.run(task, rehearse=True)
    with pytest.raises(InputError, match="run-rehearsal is a rehearsal"):
        orchestrator.run(task, from_run="run-rehearsal")
    with pytest.raises(InputError, match="Add --from"):
        orchestrator.run(task, without_note=True)
    assert orchestrator.run(task, rehearse=True, from_run="run-rehearsal")["baseline"] == 6


@pytest.mark.slow
def test_a_parent_that_failed_at_its_start_is_not_replaced_by_its_child(lab):
    assert lab.run(files=VALUE, score=SCORE | {"command": "false"})["reason"] == "bad_input"
    parent_id = lab.folder.run_id()
    assert Child(lab, "run", name=None).status["name"] == "run-2"
    assert lab.folder.run_id() == parent_id


@pytest.mark.slow
def test_an_initial_note_reaches_the_first_instance_however_it_was_saved(lab, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-secret-value")
    file = lab.root / "first.md"
    file.write_bytes("\ufeffTiling fails. {{ 7*7 }}  \r\nUse a-long-secret-value.\r\n".encode())
    (lab.root / "first.j2").write_text("Only {{ goal }}")
    keys = {"note": {"initial": "first.md"}, "prompts": {"first": "first.j2"}}
    keys["sandbox"] = {"kind": "host", "secrets": ["TOKEN"]}
    lab.run(budget={"steps": 2}, reset={"steps": 1}, **keys)
    first, second = (x.raw for x in lab.provider.requests if not wants_note(x))
    assert r"<note>\nTiling fails. {{ 7*7 }}\nUse [redacted].\n</note>" in first
    assert "Tiling" not in second
    assert "a-long-secret-value" not in lab.folder.journal.read_text()

    with pytest.raises(InputError, match=r"note\.initial is read once"):
        lab.resume("note.initial=null")

    # A parent that had written no note by then passes on the one that it was given.
    child = Child(lab, "run@0", score=None)
    assert "Tiling fails." in child.openings[0]
    assert "had the secrets TOKEN, which this task does not name" in child.warnings

    for data, problem in [
        (b" \n", "is empty"),
        (b"word " * 2000, "note.max_tokens"),
        (b"caf\xe9", "UTF-8"),
    ]:
        file.write_bytes(data)
        with pytest.raises(InputError, match=problem):
            lab.run(**keys)


@pytest.mark.slow
def test_a_kill_at_any_stage_of_the_copy_loses_nothing(lab):
    lab.run(noting("echo 5 > value"), VALUE, score=SCORE, budget={"steps": 1})
    task = lab.task(score=SCORE, budget={"steps": 1}, carry=[])

    def killed_at(name, *point):
        process = spawn("run", task, "--from", "run", "--name", name, crash_at=point)
        assert exit_code(process) == -signal.SIGKILL

    killed_at("never", "inherit", 1)
    (draft,) = lab.runs.glob(".new-*")
    assert not (lab.runs / "never").exists()
    os.utime(draft / ".state/lock", (0, 0))

    stages = [("before:snapshot_taken", 2), ("before:restored", 1), ("after:snapshot_taken", 3)]
    for number, point in enumerate(stages):
        killed_at(f"child-{number}", *point)
    assert not draft.exists()
    shutil.rmtree(lab.folder.path)
    shutil.rmtree(lab.runs / "child-1/workspace")  # as if it had died while replacing the files
    for number in range(len(stages)):
        status = orchestrator.resume(f"child-{number}")
        assert (status["state"], status["baseline"], status["best"]) == ("finished", 5, 5)
        assert "Finding 1." in lab.provider.requests[-1].raw


@pytest.mark.slow
def test_a_forked_parent_gives_each_lanes_files_and_a_child_may_fork(lab):
    fork = {"lanes": 2, "at": ["0%"], "share": "50%"}
    script = noting("echo 7 > value", "echo 4 > value")
    lab.run(script, VALUE, score=SCORE, fork=fork, budget={"steps": 2})
    loser = Child(lab, "run@instance:2", name="loser")
    assert (loser.status["baseline"], "Finding 2." in loser.openings[0]) == (4, True)
    winner = Child(lab, "run", name="winner", fork=fork, budget={"steps": 2})
    assert winner.status["baseline"] == 7
    assert ["Finding 1." in opening for opening in winner.openings] == [True, True]


@pytest.mark.slow
def test_a_child_in_docker_runs_its_own_setup(lab, in_docker):
    keys = {"sandbox": in_docker, "score": SCORE | {"command": "expr $(cat value) + $(cat /bonus)"}}

    def setup(bonus):
        return {"command": f"echo {bonus} > /bonus", "network": False}

    lab.run(in_turn("echo 5 > value"), VALUE, budget={"steps": 1}, setup=setup(1), **keys)
    child = Child(lab, "run@best", setup=setup(10), **keys)
    assert (child.status["state"], child.status["baseline"]) == ("finished", 15)
