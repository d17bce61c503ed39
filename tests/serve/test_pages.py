"""The pages follow the runs folder, and say what the reports say."""

import shutil
from datetime import UTC, datetime

import pytest

from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from orchestrator.schedule.ledger import Ledger, LedgerEntry
from tests.comparison.rig import Compared, scoring, write_task
from tests.report import pages
from tests.report.forked import race
from tests.report.journals import TREE, write_journal
from tests.report.pages import words
from tests.serve.rig import files_in, versions

REPORT = "/run/report.html"


def test_a_page_is_sent_only_the_parts_that_changed(lab, site):
    folder = write_journal(lab.folder.path, steps=20, each=10)
    have = versions(site.get(REPORT).text)
    site.get(REPORT, 204, have=" ".join(have.values()))

    # What has been read is not read again, or this damage would show.
    lines = folder.journal.read_bytes()
    with Journal(folder) as journal, folder.journal.open("r+b") as file:
        file.seek(lines.index(b"make target-3"))
        file.write(b'"')
        file.flush()
        journal.append(e.SupervisorStarted("0", "here", 1))
        have |= versions(site.get(REPORT, have=" ".join(have.values())).text)
        journal.append(e.Scored("agent", 0, TREE, "a new idea", 7, None, (), {}, "", 1))
        update = site.get(REPORT, have=" ".join(have.values())).text
        assert {"outcome", "scores", "attempts"} <= versions(update).keys()
        assert not {"task", "steps", "transcripts"} & versions(update).keys()
        assert "a new idea" in update
        assert "The run is running. So far it has taken" in words(update)
    assert "its supervisor was killed" in words(site.get(REPORT).text)


def test_a_journal_that_is_damaged_cut_replaced_or_deleted_is_noticed(lab, site):
    folder = write_journal(lab.folder.path, steps=20, each=10)
    whole = folder.journal.read_bytes()
    assert "in 20 steps" in words(site.get(REPORT).text)
    with folder.journal.open("ab") as file:
        file.write(b'{"type":')
        file.flush()
        assert "in 20 steps" in words(site.get(REPORT).text)
        file.write(b"\n")
    for _ in range(2):
        assert "is damaged" in site.get(REPORT, 400).text
    assert "unreadable" in words(site.get("/").text)
    folder.journal.write_bytes(whole[: whole.index(b"make target-6")].rpartition(b"\n")[0] + b"\n")
    assert "in 5 steps" in words(site.get(REPORT).text)
    shutil.rmtree(folder.path)
    assert "There is no run 'run'" in site.get(REPORT, 404).text
    assert "There are no runs here yet. Start one with" in site.get("/").text


def test_transcripts_are_those_of_the_report_and_a_long_run_lists_fewer_attempts(lab, site):
    folder = write_journal(lab.folder.path, steps=220, each=200, output=20, score_every=1)
    rows = pages.transcripts(pages.report(folder))["1"]
    assert site.get("/run/stretch", name="1-2").json()["rows"] == rows[200:300]
    since = rows[298][0] + 2  # the seq of that step's result
    assert site.get("/run/stretch", name="1-2", since=since).json()["rows"] == rows[299:300]
    assert "no stretch" in site.get("/run/stretch", 400, name="1-99").text
    found = site.get("/run/search", query="BUILT-1", skip=100).json()
    assert (found["count"], len(found["rows"])) == (111, 11)

    page = site.get(REPORT).text
    assert "make target-7" not in page
    assert 'id="attempt-220"' in page
    assert page.count('<tr id="attempt-') <= 20
    assert site.get(REPORT, attempts="all").text.count('<tr id="attempt-') == 221


@pytest.mark.slow
def test_a_run_that_forked_has_the_rounds_of_its_report(lab, site):
    race(lab)
    offline = words(pages.report(lab.folder))
    rounds = offline[offline.index("Rounds 1 fork") : offline.index("Instance 1")]
    assert "lane 2 won" in rounds
    assert rounds in words(site.get(REPORT).text)


@pytest.mark.slow
def test_the_first_page_has_running_runs_schedules_and_comparisons(lab, site):
    lab.serve(scoring([5], [3]))
    write_task(lab)
    compared = Compared(lab).folder.path
    lab.run(scoring([], [4]), budget={"steps": 1}, schedule={"cron": "0 22 * * *"})
    for name in ("run", "not-yet"):
        with Ledger(lab.runs, name).claim():
            pass
    Ledger(lab.runs, "run").write(LedgerEntry(datetime(2020, 5, 17, 12, tzinfo=UTC)))
    lab.folder.report.unlink()

    with Journal(lab.folder) as journal:
        journal.append(e.SupervisorStarted("0", "here", 1))
        journal.append(e.Busy("running setup"))
        before = files_in(lab.runs)
        page = site.get("/").text
        assert 'class="card" href="./run/report.html"' in page
        for shown in ["running setup", "0 22 * * *", "2020-05-1", " 22:00", "not-yet None yet"]:
            assert shown in words(page)
        assert 'href="./trial/report.html"' in page

        results = site.get("/trial/report.html").text
        offline = words((compared / "report.html").read_text())
        assert offline[offline.index("2 arms") :] in words(results)
        site.get("/trial/report.html", 204, have=versions(results)["page"])
        assert site.get("/trial/results.csv").content == (compared / "results.csv").read_bytes()
        assert "ours-1" in words(site.get("/trial/runs/ours-1/report.html").text)
        assert files_in(lab.runs) == before

    shutil.rmtree(compared / "runs" / "ours-1")
    update = site.get("/trial/report.html", have=versions(results)["page"])
    assert "pending, not counted" in words(update.text)
