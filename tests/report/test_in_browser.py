import pytest
from playwright.sync_api import expect

from orchestrator.report.write import publish
from tests.fakes import bash, call
from tests.harness import SCORE, VALUE, in_turn, note, wants_note
from tests.report.journals import write_journal
from tests.report.pages import MARKUP, spot
from tests.tools.rig import picture

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def unfold_all(page):
    while closed := page.locator("details:not([open])").element_handles():
        page.evaluate("all => all.forEach(d => d.unfold ? d.unfold() : d.open = true)", closed)


def test_all_text_stays_text_and_fits_a_phone(lab, visit):
    text = MARKUP + "w" * 100
    command = f"echo 2 > value; echo '{text}' | tee '<img src=x>'; score '{text}'"
    lab.serve(lambda seen: note(text) if wants_note(seen) else bash(command))
    task = lab.task(
        VALUE,
        goal=text,
        score=SCORE | {"command": f"echo '{text}'; cat value", "editable": ["*"]},
        budget={"steps": 1},
    )
    lab.cli("run", task)
    page = visit(lab.folder.path / "report.html", width=360)
    unfold_all(page)
    for place in [".note", ".attempts summary", ".opened pre", ".added", ".part.result"]:
        assert MARKUP in "".join(page.locator(place).all_inner_texts())
    assert not overflows(page)
    page.fill("#search", "onerror=alert(1)")
    expect(page.locator("#found mark").first).to_have_text("onerror=alert(1)")
    assert page.locator("img").count() == 0

    page.click("text=All runs")
    expect(page.locator(".goal")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert not overflows(page)


def test_the_page_follows_the_theme_and_its_charts_stay_legible(tmp_path, visit):
    publish(write_journal(tmp_path / "run", steps=40, each=10))
    brightness = "e => +getComputedStyle(e).%s.match(/\\d+/)[0]"
    for scheme, is_dark in [("light", False), ("dark", True)]:
        page = visit(tmp_path / "run" / "report.html", width=360, scheme=scheme)
        paper = page.locator(".chart").first.evaluate(brightness % "backgroundColor")
        assert (paper < 128) == is_dark
        ink = page.locator("canvas").first.evaluate(
            "c => Chart.getChart(c).options.scales.y.ticks.color"
        )
        assert abs(int(ink[1:3], 16) - paper) > 100


def test_ten_thousand_steps_can_be_searched_and_followed_from_chart_to_transcript(tmp_path, visit):
    publish(write_journal(tmp_path / "run", steps=10_000))
    assert (tmp_path / "run" / "report.html").stat().st_size < 30_000_000
    page = visit(tmp_path / "run" / "report.html")
    assert page.locator(".entry").count() == 0

    page.fill("#search", "BUILT-9876-ok")
    expect(page.locator("#found")).to_contain_text("Found in 1 place.")
    page.click("#found summary")
    expect(page.locator("#found .call")).to_contain_text("make target-9876")
    page.fill("#search", "kernel.c")
    expect(page.locator("#found")).to_contain_text("Found in 10,000 places.")
    page.click("text=Show more")
    expect(page.locator("#found .entry")).to_have_count(200)

    expect(page.locator("#attempt-500")).to_be_hidden()
    page.mouse.click(*spot(page.locator(".chart").first, "attempt-500"))
    page.click("#attempt-500 a")
    expect(page.locator(".aimed")).to_contain_text('"idea 5000"')
    expect(page.locator(".aimed")).to_be_in_viewport()
    assert page.locator(".entry").count() <= 100

    page.check("#all-attempts")
    expect(page.locator(".attempts tr[id]:visible")).to_have_count(1001)


def test_a_picture_that_the_agent_viewed_is_shown(lab, visit):
    (lab.root / "source").mkdir()
    (lab.root / "source" / "plot.png").write_bytes(picture((800, 200)))
    lab.serve(in_turn(call("view", {"path": "plot.png"})))
    lab.cli("run", lab.task(budget={"steps": 1}))
    page = visit(lab.folder.path / "report.html", width=360)
    unfold_all(page)
    expect(page.locator(".part.image img")).to_have_js_property("naturalWidth", 800)
    assert not overflows(page)
