import os
import re

from orchestrator.journal.reader import JournalReader
from orchestrator.report.write import publish, write_index
from tests.report.journals import write_journal
from tests.report.pages import words


def index(runs):
    return write_index(runs).read_text()


def test_the_index_links_to_runs_and_comparisons_and_survives_a_damaged_run(tmp_path):
    publish(write_journal(tmp_path / "a #1", steps=3))
    write_journal(tmp_path / "damaged", steps=3).journal.write_text("rubbish\n")
    inner = write_journal(tmp_path / "trial" / "runs" / "memento-1", steps=3)
    (tmp_path / "trial" / "comparison.json").touch()
    (tmp_path / "trial" / "report.html").touch()
    publish(inner)
    page = (tmp_path / "index.html").read_text()
    assert re.findall(r'<a href="(.*?)"', page) == [
        "./a%20%231/report.html",
        "./trial/report.html",
        "./trial/runs/memento-1/report.html",
    ]
    assert "damagedunreadable" in words(page).replace(" ", "")
    assert "Comparisons trial 1 run, 1 finished" in words(page)
    assert 'href="../../../index.html"' in (inner.path / "report.html").read_text()


def test_a_journal_is_read_again_only_once_it_has_changed(tmp_path, monkeypatch):
    folder = write_journal(tmp_path / "run", steps=3)
    read, events = [], JournalReader.events
    monkeypatch.setattr(
        JournalReader, "events", lambda self: read.append(self.path) or events(self)
    )
    assert "budget_time" in index(tmp_path)
    assert "budget_time" in index(tmp_path)
    assert len(read) == 1
    os.truncate(folder.journal, folder.journal.stat().st_size - 5)
    assert "crash" in index(tmp_path)
    assert "crash" in index(tmp_path)
    assert len(read) == 2


def test_a_run_is_listed_as_running_only_while_it_has_a_supervisor(tmp_path):
    folder = write_journal(tmp_path / "run", steps=3)
    os.truncate(folder.journal, folder.journal.stat().st_size - 5)
    lock = folder.lock()
    assert 'class="badge running"' in index(tmp_path)
    os.close(lock)
    assert 'class="badge interrupted"' in index(tmp_path)


def test_someone_elses_index_is_never_overwritten(lab):
    write_journal(lab.folder.path, steps=3)
    (lab.runs / "index.html").write_text("My home page")
    assert "was not written by orchestrate" in lab.cli("report", "run")
    assert (lab.runs / "index.html").read_text() == "My home page"
    assert (lab.folder.path / "report.html").exists()
