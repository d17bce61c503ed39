"""Exports of runs that fork, compact, delegate or start from another run."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import orchestrator
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.startup.create import create_run
from orchestrator.startup.inherit import inheritance_from
from orchestrator.task.load.loader import load_task
from tests.export.rig import export
from tests.report.forked import advised, folded, race, scoring, struggling, voted


def inherited(lab):
    race(lab)
    lab.serve(scoring(20))
    task = load_task(lab.file, ["strategy=memento", "fork=null", "budget.steps=2"])
    lab.folder = create_run(task, lab.runs, "heir", inherited=inheritance_from(lab.folder))
    return orchestrator.resume(lab.folder.path)


def sla(lab):
    return advised(lab, rounds=2)


@pytest.mark.parametrize(
    "run",
    [
        voted,
        folded,
        *(pytest.param(r, marks=pytest.mark.slow) for r in (struggling, sla, inherited)),
    ],
)
def test_tables_and_trajectories_add_up_to_the_bill(lab, run):
    spent = run(lab)["spent"]
    export(lab, csv=Path("csv"), atif=Path("atif"), folder=Path("files"))
    rows = list(csv.DictReader(Path("csv/steps.csv").read_text().splitlines()))
    totals = [json.loads(path.read_text())["final_metrics"] for path in Path("atif").iterdir()]
    billed = lab.provider.billed.tokens
    assert sum(int(row["tokens"]) for row in rows) == billed
    assert sum(t["total_prompt_tokens"] + t["total_completion_tokens"] for t in totals) == billed
    assert sum(t["total_cost_usd"] for t in totals) == pytest.approx(spent["cost"])
    assert [int(row["step"]) for row in rows if row["step"]] == [*range(1, spent["steps"] + 1)]
    assert all(row["model"] for row in rows)


@pytest.mark.slow
def test_the_latest_work_is_the_leaders(lab):
    race(lab)
    (lab.workspace / "late").write_text("after the last snapshot")
    assert "is gone" not in export(lab, latest=True, folder=Path("out"))
    assert (Path("out/value").read_text(), Path("out/late").exists()) == ("10\n", True)
    with pytest.raises(InputError, match="own files"):
        export(lab, folder=lab.workspace / "inside")

    shutil.rmtree(lab.folder.workspace(2))
    assert "its last snapshot" in export(lab, latest=True, folder=Path("again"))
    assert Path("again/value").read_text() == "10\n"


@pytest.mark.slow
def test_the_latest_work_in_an_open_round_is_from_before_the_fork(lab):
    race(lab)
    cut = lab.events(e.Picked)[0].seq - 1
    lab.folder.journal.write_text("".join(lab.folder.journal.read_text().splitlines(True)[:cut]))
    assert "Round 1 is not decided" in export(lab, latest=True, folder=Path("out"))
    assert Path("out/value").read_text() == "3\n"
