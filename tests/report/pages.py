"""Reads pages without a browser."""

import html
import json
import re

from orchestrator.report.write import write_report

MARKUP = "</script></title></pre><!--<img src=x onerror=alert(1)>{{ 7*7 }}"
# A chart whose size has changed is drawn in the next frame.
_DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def report(folder):
    return write_report(folder).read_text()


def words(page):
    """The text that a reader could see, on one line."""
    page = re.sub(r"<(script|style)\b.*?</\1>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def transcripts(page):
    return json.loads(re.search(r'id="transcript-data">(.*?)</script>', page, re.S)[1])


def view(chart):
    """In a browser: the ends of a chart's x axis and of its y axis, as they are drawn."""
    ends = "c => ['x', 'y'].map(a => Chart.getChart(c).scales[a]).map(s => [s.min, s.max])"
    return chart.locator("canvas").evaluate(f"async c => (await {_DRAWN}, ({ends})(c))")


def spot(chart, anchor):
    """In a browser: where on the screen the dot with this anchor is."""
    data = json.loads(chart.locator("script").text_content())
    points = (point for series in data["series"] for point in series["points"])
    x, y, *_ = next(point for point in points if point[-1] == anchor)
    chart.scroll_into_view_if_needed()
    view(chart)
    pixels = """(c, [x, y]) => {
        const { scales } = Chart.getChart(c), { left, top } = c.getBoundingClientRect();
        return [left + scales.x.getPixelForValue(x), top + scales.y.getPixelForValue(y)];
    }"""
    return chart.locator("canvas").evaluate(pixels, [x, y])
