"""The table of attempts: a column for each metric, and a diff for each attempt that is kept."""

import re

from orchestrator.journal import events as e
from orchestrator.report.data import attempt_diffs, metrics
from orchestrator.report.data.history import History
from orchestrator.snapshots.store import Store
from tests.harness import SCORE, in_turn
from tests.report.journals import write_scores
from tests.report.pages import report, words

SCORER = """echo '{"score": '$(cat value)', "time": {"p50": "'$(cat time)'"}, "ok": true}'"""


def row(page, number):
    """An attempt's row, with the one that opens below it."""
    return words(re.search(rf'<tr id="attempt-{number}".*?</tr>.*?</tr>', page, re.S)[0])


def test_attempts_show_their_metrics_and_what_they_changed(lab, monkeypatch):
    steps = [
        "echo 5 > value; echo 1.2s > time; score five",
        "echo 2 > value; score two",
        "echo 9 > value; echo unknown > time; score nine",
        "echo 4 > value; score four",
    ]
    score = SCORE | {"command": SCORER, "editable": ["value", "time"]}
    files = {"value": "1\n", "time": "900ms\n"}
    lab.run(in_turn(*steps), files, score=score, reset={"steps": 4})
    page = report(lab.folder)
    assert "Attempt Score What was tried time.p50 ok Instance At" in words(
        page.replace("<th", " <th")
    )
    times, _ = History(lab.folder).metrics.columns
    assert (times.unit, times.numbers) == ("ms", [900, 1200, 1200, None, None])
    assert re.match(r"attempt:1 5 five \+2 .2 1.2s ?true", row(page, 1))
    assert "Changes since attempt:0, the best until then" in row(page, 1)
    assert row(page, 2).endswith("Its files were not kept.")
    assert re.search(r"since attempt:1, .*-1.2s\+unknown .*-5\+9$", row(page, 3))
    assert re.search(r"since attempt:3, .*-9\+4$", row(page, 4))  # kept as the instance's end
    assert "instance:1 ·" in words(page)

    with monkeypatch.context() as patch:
        patch.setattr(attempt_diffs, "_ALL_CHARACTERS", 1)
        page = report(lab.folder)
    assert row(page, 3).endswith("-5+9")  # the best
    assert row(page, 1).endswith("this page has no room for their diff.")
    assert "no room for the diffs of 2 attempts" in words(page)

    store = Store(lab.folder.snapshots)
    five = lab.events(e.Scored)[1]
    store.delete(store.listing(bytes.fromhex(five.tree))[b"value"].ref)
    assert re.search(r"-900ms\+1.2s value no longer kept$", row(report(lab.folder), 1))


def test_of_too_many_metrics_the_most_reported_are_shown_and_the_rest_counted(tmp_path):
    def reported(number):
        return {f"case {number}.{n}": n for n in range(60)} | {"total": number, "cut": '{"a": '}

    folder = write_scores(tmp_path / "run", [3, 2, 1], reported)
    names = [column.name for column in History(folder).metrics.columns]
    assert len(names) == metrics.MOST_COLUMNS
    assert {"total", "cut"} <= set(names)
    assert "no room for 82 more metrics" in words(report(folder))
