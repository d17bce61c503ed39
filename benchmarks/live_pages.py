"""`orchestrate serve`: how soon its pages are usable, and what an open one costs a run."""

import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
from playwright.sync_api import Browser, sync_playwright

from benchmarks.rig import ORCHESTRATE, Rig, heading, row
from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from tests.report.journals import TREE, write_journal

_ROUNDS = 5
_SLOWING_ROUNDS = 3
_BETWEEN_LOOKS = 0.35  # as in live.js


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.base, _, self.query = process.stdout.readline().strip().partition("?")
        self.process = psutil.Process(process.pid)

    def link(self, path: str) -> str:
        return f"{self.base}{path}?{self.query}"

    def cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def timed(self, act: Callable[[], object], rounds: int = _ROUNDS) -> tuple[str, str]:
        """The median time that it takes, and the server's mean CPU time."""
        before = self.cpu()
        seconds = []
        for _ in range(rounds):
            began = time.perf_counter()
            act()
            seconds.append(time.perf_counter() - began)
        return f"{statistics.median(seconds):.2f} s", f"{(self.cpu() - before) / rounds:.2f} s"


@contextmanager
def _serving(runs: Path) -> Iterator[Server]:
    command = [*ORCHESTRATE, "serve", "--port", "0", "--runs-dir", str(runs)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=quiet, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def live_pages(rig: Rig) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        heading("in Chromium", "takes", "the server's CPU")
        _long_run(rig, browser)
        _many_runs(rig, browser)
        heading("a run of", "alone", "with a page's requests", "with Chromium here too", "server")
        _slowing(rig, browser, steps=20, delay=1)
        _slowing(rig, browser, steps=1000, delay=0)


def _long_run(rig: Rig, browser: Browser) -> None:
    folder = write_journal(rig.folder() / "long" / "run", steps=30_000)
    page = browser.new_page()
    page.set_default_timeout(120_000)
    with Journal(folder) as journal, _serving(folder.runs_dir) as server:
        journal.append(e.SupervisorStarted("0", "here", 0))

        def load() -> None:
            page.goto(server.link("run/report.html"))
            page.wait_for_selector(".chart canvas")
            page.wait_for_selector("#latest .entry")

        def score() -> None:
            journal.append(e.Scored("agent", 0, TREE, "more", 9000, None, (), {}, "", 1))
            page.wait_for_selector(f"#attempt-{len(journal.state.attempts) - 1}")

        row("30,000 steps: the first visit", *server.timed(load, rounds=1))
        row("30,000 steps: warm, until charts and transcript are drawn", *server.timed(load))
        row("30,000 steps: from a new attempt to its row", *server.timed(score))
        row("30,000 steps: open for ten seconds", *server.timed(lambda: time.sleep(10), rounds=1))
        row("30,000 steps: the server's memory", f"{server.process.memory_info().rss >> 20} MB", "")
    page.close()


def _many_runs(rig: Rig, browser: Browser) -> None:
    runs = rig.folder() / "many"
    for number in range(200):
        write_journal(runs / f"run-{number}", steps=300, each=100)
    page = browser.new_page()
    page.set_default_timeout(120_000)
    with _serving(runs) as server:

        def load() -> None:
            page.goto(server.link(""))
            page.wait_for_selector("text=run-199")

        row("200 runs: the first visit", *server.timed(load, rounds=1))
        row("200 runs: warm", *server.timed(load))
        row("200 runs: open for ten seconds", *server.timed(lambda: time.sleep(10), rounds=1))
    page.close()


def _slowing(rig: Rig, browser: Browser, steps: int, delay: float) -> None:
    """From a run's first request to its last, with the three cases taken in turn."""
    spans: dict[str, list[float]] = {"alone": [], "requests": [], "browser": []}
    shares = []
    for case in [*spans] * _SLOWING_ROUNDS:
        folder = rig.folder(budget={"steps": steps}, reset={"steps": 300})
        command = [*ORCHESTRATE, "run", "task.yaml"]
        with _serving(folder / "runs") as server, ThreadPoolExecutor() as pool:
            httpx2.get(server.link(""), trust_env=False, timeout=60).raise_for_status()
            running = pool.submit(rig.measure, command, folder, rig.script(delay=delay))
            while not ((folder / "runs/run/journal.jsonl").exists() or running.done()):
                time.sleep(0.05)
            cpu, began = server.cpu(), time.monotonic()
            if case == "requests":
                _ask_as_a_page_does(server, running.done)
                shares.append((server.cpu() - cpu) / (time.monotonic() - began))
            with browser.new_page() as page:
                if case == "browser":
                    page.goto(server.link("run/report.html"))
                log = running.result().log
        spans[case].append(log[-1]["arrived"] - log[0]["arrived"])
    alone, *others = map(statistics.median, spans.values())
    row(
        f"{steps:,} replies of {delay} s",
        f"{alone:.1f} s ({min(spans['alone']):.1f} to {max(spans['alone']):.1f})",
        *(f"{span / alone - 1:+.1%}" for span in others),
        f"{statistics.median(shares):.1%} of a core",
    )


def _ask_as_a_page_does(server: Server, is_over: Callable[[], bool]) -> None:
    """What this machine sees of a browser at the far end of a tunnel."""
    have: dict[str, str] = {}
    since = "0"
    with httpx2.Client(trust_env=False, timeout=60) as client:
        while not is_over():
            link = f"{server.link('run/report.html')}&have={'+'.join(have.values())}"
            text = client.get(link).raise_for_status().text
            have |= re.findall(r'data-part="(\w+)" data-version="([\w.]+)"', text)
            latest = re.search(r'data-stretch="latest"[^>]*data-revision="(\d+)"', text)
            if latest and latest[1] != since:
                link = f"{server.link('run/stretch')}&name=latest&since={since}"
                client.get(link).raise_for_status()
                since = latest[1]
            time.sleep(_BETWEEN_LOOKS)
