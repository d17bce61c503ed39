"""What the charts are given to draw. test_charts_in_browser.py has what a person does with them."""

import hashlib
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.report import charts
from orchestrator.report.charts import first_view
from orchestrator.report.charts.figure import Band, ChartPoint, Series
from orchestrator.report.charts.run import charts_of
from orchestrator.report.data.history import History
from orchestrator.report.write import write_index
from tests.harness import SCORE, VALUE, in_turn
from tests.report.journals import NIGHT, write_scores


def lowest_first(scores):
    """The first view of these scores, one a minute, where lower is better."""
    bests = []
    for minute, score in enumerate(scores):
        if not bests or score < bests[-1].y:
            bests.append(ChartPoint(minute, score))
    return first_view.of_scores(scores, bests, len(scores) - 1)


@pytest.mark.parametrize(
    ("scores", "view"),
    [
        ([147_734, 931, 895], (895, 931)),
        ([147_734, 18_532, 931, 926, 921, 915, 909, 903, 899, 895], (895, 931)),
        ([147_734, 931, 940, 935, 950], (931, 950)),  # later work that gained nothing
        ([147_734, 931, 915, 895, *[147_734] * 2, *[900] * 20], (895, 931)),  # gains came early
        ([100, 98, 5000, 95, 96, 90], (90, 100)),  # one bad idea
        ([-1, -900, -910, -931], (-931, -900)),
        ([100, 80, 70, 65, 62], None),
        ([100_000, 10_000, 1000, 100, 10], None),  # a log scale shows all of it
        ([147_734, 931], None),
        ([5, 5, 5], None),
    ],
)
def test_the_first_view_leaves_out_only_what_would_flatten_the_later_work(scores, view):
    assert lowest_first(scores) == view


@settings(deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8))
def test_the_best_is_always_in_the_first_view(scores):
    low, high = lowest_first(scores) or (-math.inf, math.inf)
    assert low <= min(scores) < high


def test_the_first_view_of_a_comparison_has_every_arm_and_its_band():
    def arm(*means):
        band = [Band(x, mean - 5, mean + 5) for x, mean in enumerate(means)]
        return Series("", [ChartPoint(*point) for point in enumerate(means)], "step", band)

    arms = [arm(147_734, 931, 920, 895), arm(147_734, 990, 980, 970)]
    assert first_view.of_curves(arms) == (890, 995)


def test_both_score_charts_and_each_metric_have_a_first_view(tmp_path):
    folder = write_scores(
        tmp_path / "run", NIGHT, lambda n: {"ok": True, "size": 10**6 if n == 3 else 50 + n}
    )
    by_time, by_cost, metric, *_ = charts_of(History(folder))
    assert by_time.y.first_view == by_cost.y.first_view == (895, 940)
    assert [(c.name, c.y.first_view) for c in metric.choices] == [("size", (50, 65)), ("ok", None)]
    assert len(write_index(tmp_path).read_bytes()) < 50_000  # a page with no chart has no library


def test_a_change_to_the_task_is_marked_where_it_happened(lab):
    lab.run(in_turn("echo 2 > value; score"), VALUE, score=SCORE, budget={"steps": 1})
    lab.resume("budget.steps=2")
    context = next(chart for chart in charts_of(History(lab.folder)) if chart.title == "Context")
    (mark,) = [mark for mark in context.marks if mark.kind == "task changed"]
    assert (mark.x, mark.title) == (1.5, "The task was changed: budget.steps")


def test_the_library_is_the_one_that_its_readme_names():
    folder = Path(charts.__file__).parent / "browser" / "chartjs"
    digest = hashlib.sha256((folder / "chart.min.js").read_bytes()).hexdigest()
    assert digest in (folder / "README.md").read_text()
