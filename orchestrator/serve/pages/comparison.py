"""A comparison's page. It is made from the journals, so no file on disk is ever served as one."""

import threading
from contextlib import suppress
from pathlib import Path

from starlette.responses import Response

from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.results.aggregate import Results, analyse
from orchestrator.comparison.results.outcome import RunOutcome, read_outcome
from orchestrator.comparison.results.page import render_page
from orchestrator.comparison.results.write import rendered
from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder
from orchestrator.serve.listing import LiveListing
from orchestrator.serve.live_page import LivePage, PartCache

Stamp = tuple[str, int] | None  # a run's state and, unless it is running, its journal's size


class LiveComparison:
    """Works out the results again whenever one of the comparison's runs starts or ends."""

    def __init__(self, path: Path, listing: LiveListing) -> None:
        self._folder = ComparisonFolder(path)
        self._listing = listing
        self._lock = threading.Lock()
        self._outcomes: dict[RunFolder, tuple[Stamp, RunOutcome]] = {}
        self._results: tuple[object, Results] | None = None
        self._parts: PartCache = {}

    def page(self, have: str | None) -> Response:
        """Raises InputError."""
        with self._lock:
            version, results = self._current()
            begun = {run.name for run, (stamp, _) in self._outcomes.items() if stamp}
            page = LivePage(have, self._parts, depends_on=[version], reported=begun)
            if page.is_current(version):
                return page.response(b"")
            return page.response(render_page(results, self._folder, page.render))

    def data_file(self, name: str) -> bytes:
        with self._lock:
            return rendered(self._current()[1], self._folder)[name]

    def _current(self) -> tuple[object, Results]:
        plan = self._folder.read()
        runs = {planned: self._folder.run(planned) for planned in plan.planned_runs()}
        stamps = {run: self._stamp(run) for run in runs.values()}
        version = self._folder.plan.stat().st_mtime_ns, stamps
        if self._results is None or self._results[0] != version:
            for run, stamp in stamps.items():
                if run not in self._outcomes or self._outcomes[run][0] != stamp:
                    self._outcomes[run] = stamp, read_outcome(run)
            outcomes = {planned: self._outcomes[run][1] for planned, run in runs.items()}
            self._results = version, analyse(plan, outcomes)
        return self._results

    def _stamp(self, run: RunFolder) -> Stamp:
        with suppress(InputError, OSError):  # it has not begun, or is damaged
            summary = self._listing.summary_of(run)
            return summary.state, 0 if summary.state == "running" else summary.journal_size
        return None
