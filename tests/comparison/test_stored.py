"""Comparisons that released versions wrote in /tmp/demo. Never write one anew: add another.

Of each run, only the journal and the task are kept. tests/journal/stored has whole runs.
"""

import json
import shutil
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from tests.comparison.rig import Compared

STORED = Path(__file__).parent / "stored" / "format-1"
FLAGS = {
    "demo-compare": {},
    "paired": {"starts": ["demo-compare/runs/continue-1"], "repeats": 1},
}


@pytest.fixture(params=FLAGS)
def name(request, lab):
    shutil.copytree(STORED, lab.root, dirs_exist_ok=True)
    plan = lab.runs / request.param / "comparison.json"
    plan.write_text(plan.read_text().replace("/tmp/demo", str(lab.root)))
    return request.param


def as_far_as(old, new):
    """`new`, without the keys that have been added since `old`."""
    if isinstance(old, dict):
        return {key: as_far_as(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return old if isinstance(old, float) and new == pytest.approx(old) else new


def test_it_opens_whole_and_reports_the_same_figures(lab, name):
    compared = Compared(lab, name=name, **FLAGS[name])
    before = json.loads((STORED / "runs" / name / "results.json").read_text())
    del before["verdict"], before["caveats"]  # these are prose
    assert as_far_as(before, compared.data) == before
    assert (compared.exit_code, compared.data["method"]) == (0, "means")
    assert [line.partition(".")[0] for line in compared.told] == ["Nothing is left to run"]

    folder = compared.folder.path
    old, new = (
        (root / "results.csv").read_text().splitlines() for root in (STORED / "runs" / name, folder)
    )
    assert all(now.startswith(then) for then, now in zip(old, new, strict=True))
    page = (folder / "report.html").read_text()
    assert "We cannot tell memento from continue" in page
    assert "keeps the method of the earlier version" in page


@pytest.mark.slow
def test_it_takes_more_repeats_from_its_frozen_files(lab, name):
    lab.serve()
    (lab.root / "grader" / "bonus").write_text("500")
    compared = Compared(lab, name=name, **FLAGS[name] | {"repeats": 3, "jobs": 2})
    assert compared.exit_code == 0
    assert compared.data["contrasts"][0]["test"] == "means"
    baseline = 15 if name == "paired" else 11
    assert [run["baseline"] for run in compared.runs.values()] == [baseline] * 6


@pytest.mark.parametrize("name", ["paired"], indirect=True)
def test_a_run_that_cannot_be_created_stops_the_others_from_starting(lab, name):
    provider = lab.serve()
    shutil.rmtree(lab.runs / name / ".state" / "frozen" / "demo" / "starts")
    compared = Compared(lab, name=name, **FLAGS[name] | {"repeats": 2})
    states = sorted(run["state"] for run in compared.runs.values() if run["repeat"] == 2)
    assert (states, compared.exit_code, provider.requests) == (["failed", "pending"], 1, [])
    assert any(line.startswith("Starting no more runs") for line in compared.told)


@pytest.mark.parametrize("name", ["demo-compare"], indirect=True)
@pytest.mark.parametrize(
    ("text", "complaint"), [('{"format": 99}', "newer orchestrate"), ('{"form', "is damaged")]
)
def test_a_plan_that_cannot_be_read_is_refused_and_kept(lab, name, text, complaint):
    plan = lab.runs / name / "comparison.json"
    plan.write_text(text)
    with pytest.raises(InputError, match=complaint):
        Compared(lab, name=name)
    assert plan.read_text() == text


@pytest.mark.parametrize("name", ["demo-compare"], indirect=True)
@pytest.mark.parametrize(
    ("flags", "then"),
    [
        ({"seed": 10**6}, "--seed"),
        ({"max_repeats": 9}, "--repeats 2, and no --max-repeats"),
        ({"starts": ["paired/runs/memento-1"]}, "no --from"),
        ({"sets": ["name=other"]}, "the tasks demo"),
    ],
)
def test_its_terms_cannot_change(lab, name, flags, then):
    with pytest.raises(InputError, match=f"was begun with {then}"):
        Compared(lab, name=name, **flags)
