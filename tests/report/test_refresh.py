import asyncio
import os
import subprocess
import sys
import time
from contextlib import AsyncExitStack

import pytest

from orchestrator.journal import events as e
from orchestrator.journal.reader import replay
from orchestrator.report import kept_current, refresh, write
from tests.fakes import bash
from tests.harness import wait_for, working
from tests.report.journals import write_journal
from tests.report.pages import words


@pytest.mark.slow
def test_a_run_keeps_its_report_and_the_index_current(lab):
    lab.serve(working(lambda seen: bash(f"until [ -e {lab.root}/go ]; do sleep 0.05; done")))
    run = lab.start("run", lab.task(budget={"steps": 1}))
    report, index = lab.folder.path / "report.html", lab.runs / "index.html"
    wait_for(index.exists)
    assert "The run is running." in words(report.read_text())
    (lab.root / "go").touch()
    assert run.wait(60) == 0
    assert "The run finished" in words(report.read_text())
    assert 'class="badge finished"' in index.read_text()


async def test_nothing_is_written_before_the_first_step_except_at_the_end(tmp_path, monkeypatch):
    written = []

    async def at_once(function, folder):
        return function(folder)

    async def run_ready_tasks():
        for _ in range(20):
            await asyncio.sleep(0)

    # With no pause and no thread, a rewrite that is due takes only a few turns of the loop.
    monkeypatch.setattr(refresh, "FIRST_PAUSE", 0)
    monkeypatch.setattr(refresh, "in_thread", at_once)
    monkeypatch.setattr(write, "publish", written.append)
    folder = write_journal(tmp_path / "run", steps=0)
    async with kept_current(folder):
        pass  # as when another supervisor has the run
    async with kept_current(folder) as listen:
        listen(e.Tick(), replay(folder.journal))
        await run_ready_tasks()
        assert written == []
    assert written == [folder]

    begun = write_journal(tmp_path / "begun", steps=1)
    async with kept_current(begun) as listen:
        listen(e.Tick(), replay(begun.journal))
        await run_ready_tasks()
        assert written == [folder, begun]


async def test_a_page_that_cannot_be_written_raises_nothing_and_leaves_no_litter(tmp_path):
    folder = write_journal(tmp_path / "run", steps=1)
    (folder.path / "report.html").mkdir()
    async with kept_current(folder) as listen:
        listen(e.Tick(), replay(folder.journal))
    assert sorted(os.listdir(folder.path)) == [".state", "journal.jsonl", "report.html"]


async def test_a_long_journal_is_read_in_another_process(tmp_path, monkeypatch):
    folder = write_journal(tmp_path / "run", steps=500)
    monkeypatch.setattr(write, "publish", None)
    monkeypatch.setattr(refresh, "IN_PROCESS_BYTES", 100_000)
    monkeypatch.setattr(refresh, "LAST_WAIT", 120)
    async with kept_current(folder) as listen:
        listen(e.Tick(), replay(folder.journal))
    assert "in 500 steps" in words((folder.path / "report.html").read_text())


async def test_each_of_many_busy_runs_gets_its_turn_and_then_waits(tmp_path, monkeypatch):
    for name, value in {"FIRST_PAUSE": 0, "LEAST_PAUSE": 0, "SHARE": 0.001}.items():
        monkeypatch.setattr(refresh, name, value)
    written = []
    monkeypatch.setattr(write, "publish", lambda run: written.append(run) or time.sleep(0.02))
    folders = [write_journal(tmp_path / str(n), steps=1) for n in range(8)]
    state = replay(folders[0].journal)
    async with AsyncExitStack() as stack:
        listeners = [await stack.enter_async_context(kept_current(run)) for run in folders]
        rounds = 0
        while (rounds := rounds + 1) < 50 or len(written) < len(folders):
            for listen in listeners:
                listen(e.Tick(), state)
            await asyncio.sleep(0.01)
        assert sorted(written, key=str) == folders


def test_importing_the_package_loads_no_templates():
    code = "import sys, orchestrator.report; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
