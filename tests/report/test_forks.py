"""Forks, compactions, signals and asides, as the report and the terminal show them."""

import re

import pytest
from playwright.sync_api import expect
from rich.console import Console

from orchestrator.cli.ui.panel import LivePanel
from orchestrator.journal import events as e
from orchestrator.journal.reader import JournalReader
from orchestrator.report.write import write_report
from tests.harness import in_turn
from tests.report.forked import STUCK, advised, folded, race, struggling, voted
from tests.report.pages import MARKUP, report, transcripts, words


def lane(page, number):
    return words(re.search(rf'<li id="lane-{number}".*?</li>', page, re.S)[0])


def panels(lab):
    """The panel's text at each request for a step."""
    panel, reader, console = LivePanel("run"), JournalReader(lab.folder.journal), Console(width=140)
    for event in reader.events():
        panel.update(event, reader.state)
        if isinstance(event, e.Requested) and event.purpose == "work":
            with console.capture() as drawn:
                console.print(panel)
            yield drawn.get()


@pytest.mark.slow
def test_a_lane_is_shown_as_it_stood_when_its_round_closed(lab):
    race(lab)
    page = report(lab.folder)
    assert re.match(r"Lane 2 from lane 1 \(3\) won 9 .* 2 steps .* attempts: 9 8$", lane(page, 2))
    assert re.match(r"Lane 3 from lane 1 \(3\) 5 .* 2 steps .* attempts: 4 5$", lane(page, 3))
    assert "because it has the best score. Lane 2 works alone for 2 steps" in words(page)
    assert "Lane 1 works alone for 2 steps Round 1" in words(page)
    assert 'href="#lane-3"' in re.search(r'id="attempt-6".*?</tr>', page, re.S)[0]


@pytest.mark.slow
def test_an_open_round_has_no_winner(lab):
    race(lab)
    cut = lab.events(e.LaneFinished)[0].seq - 1
    lab.folder.journal.write_text("".join(lab.folder.journal.read_text().splitlines(True)[:cut]))
    page = report(lab.folder)
    assert "Round 1 not decided" in words(page)
    assert lane(page, 2).endswith("paused")
    assert lane(page, 3).endswith("Waits for its turn")


def test_the_picked_answer_and_the_winners_files_are_shown_and_labels_are_a_models(lab):
    voted(lab, answer=MARKUP)
    page = report(lab.folder)
    assert f"from lane 3. No score has checked it.{MARKUP}" in words(page)
    assert "gave up (model-labelled)" in lane(page, 2)
    assert "+won" in words(page)
    assert "+lost" not in words(page)
    assert "<img" not in page
    assert "MAJORITY: 1, 2" in str(transcripts(page)["0"])


@pytest.mark.slow
def test_signals_and_compactions_are_marked_and_lead_to_the_transcript(lab):
    struggling(lab, steps=8)
    page = report(lab.folder)
    assert "struggle model-labelled, at its steps 1-3 A judge marked 100%" in words(page)
    assert re.search(r"repetition at its steps \d-7 The same command", words(page))
    rows = {row[0]: row for row in transcripts(page)["1"]}
    signs = re.findall(r'"(signal|compaction)","entry-(\d+)"', page)
    assert {kind for kind, _ in signs} == {"signal", "compaction"}
    assert all(rows[int(seq)][1] == kind for kind, seq in signs)
    assert {row[5] for row in rows.values()} == {"", "judge", "summary", "note"}


def test_a_sub_agents_steps_are_counted_and_set_aside(lab):
    folded(lab)
    rows = transcripts(report(lab.folder))["1"]
    whose = [row[5] for row in rows if row[1].startswith("step ")]
    assert whose == ["", "", "sub-agent", "sub-agent", "", ""]


@pytest.mark.slow
def test_the_panel_shows_only_the_lane_at_work_and_status_names_lanes(lab):
    race(lab)
    drawn = list(panels(lab))
    at_work = [re.findall(r"instance +(\d(?: in lane \d)?)", text) for text in drawn[::2]]
    assert at_work == [["1"], ["2 in lane 2"], ["3 in lane 3"], ["2 in lane 2"]]
    assert "1, 1 of 2 lanes finished" in drawn[5]
    assert "lane ends in 1 step " in drawn[5]
    assert "round" not in drawn[6]
    assert re.search(r"instance +lane +ended by.*\n1 +1 +fork.*\n2 +2", lab.cli("status", "run"))


@pytest.mark.slow
def test_the_panel_shows_a_signal_only_while_it_holds(lab):
    script = in_turn(*[STUCK] * 8, *(f"echo {n} > file-{n}; python3 -c {n}" for n in range(4)))
    lab.run(script, strategy="continue", budget={"steps": 12})
    holds = ["repetition: The same command" in text for text in panels(lab)]
    assert (holds[4], holds[8], holds[-1]) == (False, True, False)
    assert " lane " not in lab.cli("status", "run")


def test_the_panel_calls_a_judged_signal_model_labelled(lab):
    struggling(lab, steps=5)
    holds = ["struggle (model-labelled)" in text for text in panels(lab)]
    assert holds == [False] * 3 + [True] * 2


@pytest.mark.slow
def test_many_rounds_fold_fit_a_phone_and_link_to_what_is_folded(lab, visit):
    advised(lab, rounds=6, advice=f"WORKER 2: {MARKUP}{'w' * 100}")
    page = visit(write_report(lab.folder), width=360)
    assert page.locator(".tree details[open]").count() <= 2
    page.click("#round-2 summary")
    expect(page.locator("#lane-6 .direction")).to_contain_text(MARKUP)
    page.click("#lane-6 b a")
    expect(page.locator("#instance-5")).to_be_in_viewport()
    page.click("#instance-5 >> text=transcript")
    expect(page.locator("#transcript-5 .entry").first).to_be_in_viewport()
    page.click("#round-2 >> text=What the advisor said")
    expect(page.locator(".aimed")).to_contain_text("WORKER 2")
    expect(page.locator(".aimed")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
