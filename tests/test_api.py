"""`compare`, `attempts` and `events`, as a script or a notebook uses them."""

import json
import re
from pathlib import Path

import pandas
import pytest

import orchestrator
from tests.comparison.rig import scoring, write_task
from tests.harness import SCORE, VALUE, in_turn

PAGE = Path(__file__).parents[1] / "docs" / "python.md"


def test_rows_match_their_types_and_the_journal_and_fit_a_data_frame(lab):
    steps = ("echo 5 > value; score up", "echo x > value; score", "echo 3 > value; score down")
    status = lab.run(in_turn(*steps), VALUE, score=SCORE, budget={"steps": 3})
    attempts, events = orchestrator.attempts("run"), orchestrator.events(lab.folder.path)
    for rows, kind in ((attempts, orchestrator.AttemptRow), (events, orchestrator.EventRow)):
        assert {tuple(row) for row in rows} == {tuple(kind.__annotations__)}

    frame = pandas.DataFrame(attempts)
    assert frame.score.fillna(-1).tolist() == [1, 5, -1, 3]
    assert frame.best.tolist() == [1, 5, 5, 5]
    assert frame.error.notna().tolist() == [False, False, True, False]
    assert str(frame.time.dt.tz) == "UTC"

    journal = [json.loads(line) for line in lab.folder.journal.read_text().splitlines()]
    frame = pandas.json_normalize(events)
    assert frame.type.tolist() == [event["type"] for event in journal]
    assert frame[frame.type == "replied"]["details.cost"].sum() == pytest.approx(
        status["spent"]["cost"]
    )
    assert frame.spent_cost.iloc[-1] == pytest.approx(status["spent"]["cost"])


def test_compare_returns_the_stored_results_and_a_second_call_spends_nothing(lab):
    lab.serve(scoring(ours=[9], control=[2]))
    task = write_task(lab)
    results = orchestrator.compare(task, name="trial")
    assert results == json.loads((lab.runs / "trial" / "results.json").read_text())
    assert dict(pandas.DataFrame(results["runs"]).set_index("arm").best) == {
        "ours": 9,
        "continue": 2,
    }
    assert orchestrator.attempts("trial/runs/ours-1")[-1]["best"] == 9
    requests = len(lab.provider.requests)
    assert orchestrator.compare(task, name="trial")["runs"] == results["runs"]
    assert len(lab.provider.requests) == requests


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"arms": "ours,continue"}, "takes a list"),
        ({"repeats": 0}, "from 1 to 1000"),
        ({"max_cost": float("nan")}, "not an amount"),
        ({"shared_start": 0.25}, "as in 25%"),
        ({"settings": ["setup=exit 7"]}, "setup"),
    ],
)
def test_compare_raises_for_bad_input(lab, keywords, complaint):
    lab.serve()
    with pytest.raises(orchestrator.InputError, match=complaint):
        orchestrator.compare(write_task(lab), **keywords)
    assert not lab.provider.requests


@pytest.mark.parametrize("function", [orchestrator.run, orchestrator.resume])
def test_one_setting_outside_a_list_is_explained(function):
    with pytest.raises(orchestrator.InputError, match="takes a list"):
        function("kernel", settings="budget.cost=5")


@pytest.mark.slow
def test_the_example_in_the_manual_runs(lab, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_SANDBOX", "host")
    lab.cli("init", "heilbronn", "--example", "heilbronn")
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec(code, names := {})
    assert names["attempts"].best.iloc[-1] == names["result"]["best"] > names["result"]["baseline"]
    assert sorted(names["runs"].arm) == ["continue", "memento"]
