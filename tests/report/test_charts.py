import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.report.charts.axes import fit
from orchestrator.report.charts.svg import Axis, Band, Chart, Mark, Point, Series, lay_out


def laid_out(*series, marks=()):
    return lay_out(Chart("Title", Axis(), Axis(), series, marks))


def corners(line):
    return [tuple(map(float, corner.split(","))) for corner in line.split()]


@pytest.mark.parametrize(
    ("axis", "values", "labels"),
    [
        (Axis(unit="seconds", zero=True), [6 * 3600], "0 1h 2h 3h 4h 5h 6h"),
        (Axis(unit="money", zero=True), [0.9], "0 $0.20 $0.40 $0.60 $0.80"),
        (Axis(zero=True), [190_000], "0 50k 100k 150k"),
        (Axis(), [2.6311, 2.6355], "2.632 2.633 2.634 2.635"),
        (Axis(whole=True), [1, 3], "1 2 3"),
        (Axis(log=True), [0.9, 20_000], "1 10 100 1k 10k"),
        (Axis(log=True), [-100, 100], "-100 -50 0 50 100"),
    ],
)
def test_ticks_are_round_numbers(axis, values, labels):
    assert " ".join(fit(axis, values, 6).ticks.values()) == labels


@settings(deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=4), st.booleans())
def test_any_scores_fit_on_an_axis(values, log):
    scale = fit(Axis(log=log), values, 8, margin=0.08)
    assert all(-0.01 <= scale.share(value) <= 100.01 for value in [*values, *scale.ticks])
    assert len(set(scale.ticks.values())) == len(scale.ticks) >= 1


def test_a_long_line_is_thinned_and_keeps_its_spike():
    points = [Point(x, 1000 if x == 12_345 else x % 7) for x in range(30_000)]
    layout = laid_out(Series("", points))
    drawn = corners(layout.drawings[0].line)
    assert len(drawn) < 2100
    assert min(y for _, y in drawn) == round(100 - layout.y.share(1000), 2)


def test_a_cloud_of_dots_is_thinned_and_keeps_its_outlier():
    cloud = [Point(x, math.sin(x)) for x in range(20_000)]
    dots = laid_out(Series("", [Point(7, 3, "outlier"), *cloud], "points")).drawings[0].dots
    assert len(dots) <= 1500
    assert "outlier" in {dot.label for dot in dots}


def test_a_step_and_its_band_hold_their_value_until_the_next_point():
    series = Series("", [Point(0, 1), Point(1, 2)], "step", [Band(0, 0, 2), Band(1, 1, 3)])
    (drawing,) = laid_out(series).drawings
    start, turn, end = corners(drawing.line)
    assert turn == (end[0], start[1])
    assert [x for x, _ in corners(drawing.band)] == [0, 100, 100, 100, 100, 0]


def test_a_failure_is_not_drawn_as_zero():
    layout = laid_out(Series("", [Point(0, 50), Point(1, None), Point(2, 60)], "points"))
    assert layout.y.low > 40
    assert [dot.y is None for dot in layout.drawings[0].dots] == [False, True, False]


def test_crowded_marks_keep_their_lines_and_thin_their_labels():
    marks = laid_out(marks=[Mark(n, str(n)) for n in range(60)]).marks
    assert len(marks) == 60
    assert 5 < sum(bool(mark.label) for mark in marks) < 15
