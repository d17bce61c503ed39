"""What a person sees in a chart, and does to it with a mouse, fingers or the keyboard."""

import json
import re

import pytest
from playwright.sync_api import expect

from orchestrator.report.charts.figure import Axis, Band, Chart, ChartPoint, Series
from orchestrator.report.pages.base import render
from orchestrator.report.write import write_report
from tests.report.journals import NIGHT, write_scores
from tests.report.pages import MARKUP, spot, view

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

NAME = MARKUP + "w" * 30
END = 15 * 35 * 3  # seconds


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    def metrics(number):
        return {"size": 100 + number, NAME: f"{number} ms", "remark": MARKUP}

    return write_report(write_scores(tmp_path_factory.mktemp("runs") / "run", NIGHT, metrics, 35))


def ticks(chart, axis):
    view(chart)
    labels = "(c, axis) => Chart.getChart(c).scales[axis].ticks.map(tick => tick.label)"
    return " ".join(chart.locator("canvas").evaluate(labels, axis))


def test_the_later_work_fills_the_chart_and_a_mouse_reads_and_zooms_it(night, visit):
    page = visit(night)
    chart = page.locator(".chart").first
    first = view(chart)
    assert 885 < first[1][0] < 895 < 940 < first[1][1] < 950
    assert ticks(chart, "x") == "0 5m 10m 15m 20m 25m"
    expect(chart).to_contain_text("Off the chart: 2 values above, up to 147,734.")
    chart.get_by_text("Show all").click()
    assert ticks(chart, "y") == "1k 3k 10k 30k 100k"
    expect(chart.locator(".off-chart")).to_be_hidden()
    chart.get_by_text("Reset", exact=True).click()
    assert view(chart) == first

    page.mouse.move(*spot(chart, "attempt-6"))
    expect(chart.locator(".tip")).to_contain_text(re.compile("921.*attempt:6 · idea 210.*10m30s"))
    left, top = spot(chart, "attempt-8")
    page.mouse.move(left - 10, top)
    page.mouse.down()
    page.mouse.move(spot(chart, "attempt-11")[0] + 10, top)
    page.mouse.up()
    (start, end), (low, high) = view(chart)
    assert 7 * 105 < start < 8 * 105 < 11 * 105 < end < 12 * 105
    assert 905 < low < 909 < 921 < high < 925  # the heights fit what is left

    page.mouse.click(*spot(chart, "attempt-9"))
    expect(page.locator("#attempt-9")).to_be_in_viewport()
    assert page.url.endswith("#attempt-9")
    chart.locator("canvas").dblclick(position={"x": 20, "y": 20})
    assert view(chart) == first


def test_the_keyboard_reads_and_zooms_and_newer_data_keeps_its_place(night, visit):
    page = visit(night)
    chart = page.locator(".chart").first
    view(chart)
    chart.locator("canvas").press("ArrowRight")
    expect(chart.get_by_role("status")).to_contain_text(re.compile("147,734.*The baseline"))
    for key in ["ArrowRight"] * 4 + ["+", "+"]:
        page.keyboard.press(key)
    expect(chart.get_by_role("status")).to_contain_text(re.compile("failed.*exited with code 1"))
    zoomed = view(chart)
    assert zoomed[0] == pytest.approx([315, 315 + END / 4])

    data = json.loads(chart.locator("script").text_content())
    data["series"][0]["points"].append([2 * END, 900, "a later one", "attempt-16"])
    replace = """(old, json) => {
        const fresh = old.cloneNode();
        fresh.append(Object.assign(old.querySelector("script").cloneNode(), { textContent: json }));
        old.replaceWith(fresh);
        drawCharts(fresh.parentNode);
    }"""
    chart.evaluate(replace, json.dumps(data))
    assert view(chart) == zoomed
    expect(chart.get_by_role("status")).to_contain_text("failed")
    page.keyboard.press("End")
    expect(chart.get_by_role("status")).to_contain_text("a later one")
    assert view(chart)[0] == pytest.approx([2 * END - END / 4, 2 * END])
    page.keyboard.press("Escape")
    assert view(chart)[0] == [0, 2 * END]
    for key in ["Home", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#attempt-0")).to_be_in_viewport()


def test_on_a_phone_fingers_read_and_zoom_and_a_metrics_name_stays_text(night, visit):
    page = visit(night, width=360, scheme="dark", has_touch=True)
    chart = page.locator(".chart").first
    x, y = spot(chart, "attempt-6")
    page.touchscreen.tap(x, y)
    expect(chart.locator(".tip")).to_contain_text("attempt:6")
    chart.get_by_role("link", name="Open").tap()
    expect(page.locator("#attempt-6")).to_be_in_viewport()

    x, y = spot(chart, "attempt-8")
    screen = page.context.new_cdp_session(page)
    for kind, gap in [("touchStart", 20), ("touchMove", 40), ("touchMove", 60), ("touchEnd", 0)]:
        fingers = [{"x": x + side * gap, "y": y} for side in (-1, 1) if gap]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    start, end = view(chart)[0]
    assert end - start == pytest.approx(END / 3, rel=0.05)
    assert spot(chart, "attempt-8")[0] == pytest.approx(x, abs=10)

    metric = page.locator(".chart", has=page.locator("select:visible"))
    assert view(metric)[1][0] > 90
    page.locator(".attempts").get_by_role("button", name=NAME).tap()
    expect(metric.locator("select")).to_have_value(NAME)
    expect(metric).to_be_in_viewport()
    assert view(metric)[1][0] == 0
    metric.locator("canvas").press("End")
    expect(metric.locator(".tip")).to_contain_text(f"15 {NAME}")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_any_numbers_are_drawn_with_round_ticks_and_lose_no_spike(tmp_path, visit):
    def dots(axis, *values):
        points = [ChartPoint(x, y) for x, y in enumerate(values)]
        return Chart("Dots", Axis(), axis, [Series("", points, "points")])

    labelled = {
        "0 $0.20 $0.40 $0.60 $0.80": dots(Axis(unit="money", zero=True), 0.9),
        "0 50k 100k 150k 200k": dots(Axis(zero=True), 190_000),
        "2.631 2.632 2.633 2.634 2.635": dots(Axis(), 2.6311, 2.6355),
        "1 2 3": dots(Axis(whole=True), 1, 3),
        "1 10 100 1k 10k": dots(Axis(log=True), 0.9, 20_000),
        "-100 -50 0 50 100": dots(Axis(log=True), -100, 100),
        "50 55 60": dots(Axis(), 50, None, 60),  # a failure is not a zero
    }
    odd = [(), (0,), (5e-324,), (1e-200, 1e200), (-1.7e308, 1.7e308), (1e15, 1e15 + 0.25), (None,)]
    spiked = [ChartPoint(x, 1000 if x == 12_345 else x % 7) for x in range(30_000)]
    arms = [
        Series(
            name,
            [ChartPoint(0, y), ChartPoint(1, y)],
            "step",
            [Band(x, y - 1, y + 1) for x in (0, 1)],
        )
        for name, y in [("one", 5), ("other", 8)]
    ]
    charts = [
        *labelled.values(),
        *(dots(Axis(log=True), *values) for values in odd),
        Chart("Arms", Axis("step"), Axis(), arms),
        Chart("Line", Axis(), Axis(), [Series("", spiked)]),
    ]
    template = tmp_path / "charts.html"
    body = "{% for one in charts %}{{ one | chart }}{% endfor %}"
    template.write_text('{% extends "base.html" %}{% block body %}' + body + "{% endblock %}")
    (tmp_path / "page.html").write_bytes(render(template, has_charts=True, charts=charts))
    *shown, compared, line = visit(tmp_path / "page.html").locator(".chart").all()

    assert [ticks(chart, "y") for chart in shown[: len(labelled)]] == list(labelled)
    for chart in shown[len(labelled) :]:
        labels = ticks(chart, "y").split()
        assert len(set(labels)) == len(labels) >= 1
    compared.locator("canvas").press("End")
    expect(compared.locator(".tip")).to_have_text("5 (4 to 6) one8 (7 to 9) otherstep: 1")
    drawn = line.locator("canvas").evaluate("c => Chart.getChart(c).data.datasets[0].data")
    assert len(drawn) < 5000
    assert {"x": 12_345, "y": 1000} in drawn
