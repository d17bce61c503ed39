"""One name means the same files in `run --from`, `export`, `compare --from`, status and report."""

import csv
import shutil

import pytest

from orchestrator.errors import InputError
from orchestrator.export.write import ExportRequest, export_run
from orchestrator.journal.points import find_point, find_run_and_point, points_of
from orchestrator.journal.reader import replay
from orchestrator.runner.free_disk import free_disk
from tests.branching.rig import Child, run_parent
from tests.comparison.rig import Compared, write_task
from tests.harness import SCORE, VALUE, wants_note
from tests.processes import exit_code, spawn
from tests.report.pages import report, words

KEPT = "best, latest, instance:1, instance:2, attempt:0, attempt:1, attempt:3, attempt:4, attempt:5"


def exported(lab, point):
    out = lab.root / "out"
    shutil.rmtree(out, ignore_errors=True)
    done = export_run(lab.folder, ExportRequest(folder=out, point=point))
    file = out / "value"
    return file.read_text().strip() if file.exists() else None, "\n".join(
        done.lines + done.warnings
    )


@pytest.mark.slow
def test_every_point_names_one_state_until_its_files_are_gone(lab):
    status = run_parent(lab)
    state = replay(lab.folder.journal)
    assert (", ".join(status["points"]), status["best_point"]) == (KEPT, "attempt:4")
    assert [point.name for point in points_of(state) if not point.is_kept] == ["attempt:2"]
    assert f"kept are {KEPT}. The best is attempt:4." in words(report(lab.folder))

    for text, value, note in [
        ("best", "9", 2),
        ("latest", "4", 2),
        ("instance:1", "3", 1),
        (" Attempt:01 ", "5", 1),
        ("attempt:4", "9", 2),
        ("0", "1", None),
        ("snapshot:1", "5", 1),
    ]:
        found = find_point(state, text).note
        assert (exported(lab, text)[0], found and found.number) == (value, note)
    assert "run at attempt:1, which scored 5." in exported(lab, "attempt:1")[1]

    for text, problem in [
        (
            "attempt:2",
            f"run@attempt:2 were not kept. The points whose files were kept are: {KEPT}.",
        ),
        ("attempt:6", "run has no attempt 6."),
        ("instance:0", "run has no instance 0."),
        ("99", "run has no snapshot 99."),
        ("", "is not a point"),
        ("instance:-1", "is not a point"),
        ("attempt:\u0663", "is not a point"),
    ]:
        with pytest.raises(InputError, match=problem):
            Child(lab, f"run@{text}")
    assert not (lab.runs / "child").exists()

    export_run(lab.folder, ExportRequest(csv=lab.root / "tables"))
    with (lab.root / "tables/attempts.csv").open() as file:
        assert {row["point"]: row["score"] for row in csv.DictReader(file)}["attempt:4"] == "9.0"
    with pytest.raises(InputError, match="Keep one"):
        export_run(lab.folder, ExportRequest(latest=True, folder=lab.root / "x", point="best"))

    shutil.copytree(lab.folder.path, lab.runs / "run@best", symlinks=True)
    for text, name, point in [("run@best", "run@best", None), ("run@best@1", "run@best", "1")]:
        folder, found = find_run_and_point(text, lab.runs)
        assert (folder.name, found) == (name, point)
    assert exit_code(spawn("export", "run@best@instance:1", "--folder", "by-cli")) == 0
    assert (lab.root / "by-cli/value").read_text() == "3\n"

    free_disk(lab.folder)
    thinned = (
        "thinned.* write run@1. .*: best, latest, instance:2, attempt:0, attempt:4, attempt:5.$"
    )
    with pytest.raises(InputError, match=thinned):
        Child(lab, "run@attempt:1")
    value, told = exported(lab, "1")
    assert (value, "are missing: value" in told) == (None, True)
    child = Child(lab, "run@1")
    assert child.status["reason"] == "bad_input"
    assert "starts from run@1, and another point" in child.status["message"]
    assert "run@1 was thinned to save disk, so it is used without: value" in child.warnings


@pytest.mark.slow
def test_a_comparison_starts_from_a_point_and_freezes_an_initial_note(lab):
    run_parent(lab)
    write_task(lab)
    compared = Compared(lab, starts=["run@instance:1"], jobs=2)
    for run in compared.runs:
        assert (lab.runs / "trial/runs" / run / "workspace/value").read_text() == "3\n"

    provider = lab.serve()
    (lab.root / "first.md").write_text("As it was.")
    write_task(lab, note={"initial": "first.md"})
    Compared(lab, name="noted", jobs=2)
    (lab.root / "first.md").write_text("Edited since.")
    Compared(lab, name="noted", jobs=2, repeats=2)
    assert ["As it was." in x.raw for x in provider.requests if not wants_note(x)] == [True] * 4


def test_a_comparison_does_not_go_on_with_a_conversation_about_an_earlier_goal(lab):
    lab.run(None, VALUE, score=SCORE, budget={"steps": 1}, carry=[])
    lab.resume("goal=Make it smaller.")
    write_task(lab, goal="Make it smaller.")
    with pytest.raises(InputError, match="goal was changed after this point"):
        Compared(lab, starts=["run@instance:1"])
