"""Every run in brief, for the pages that list many. Unlike the index on disk, it writes nothing."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.run import RunState
from orchestrator.journal.status import follow_status
from orchestrator.report.data import index_cache
from orchestrator.report.data.activity import Activity, unrecorded_seconds
from orchestrator.report.data.index_cache import Listing, RunSummary
from orchestrator.serve.run_cache import RunCache
from orchestrator.supervisor.limits.usage import budget_usage

_MOST_RUNS = 20_000


@dataclass(frozen=True)
class RunProgress:
    """What a running run is doing, and the share of its budget that is spent."""

    action: str
    share: float


class SummaryFollower:
    """Follows one run by skimming. Of a run that has ended it keeps only the summary."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._reader: JournalReader | None = None
        self._activity = Activity()
        self.progress: RunProgress | None = None
        saved = index_cache.cached(folder)
        self.summary: RunSummary = saved if saved and saved.state != "running" else self._skim()

    def update(self) -> None:
        is_running = self.summary.state == "running"
        if is_running or self.summary.journal_size != self._folder.journal.stat().st_size:
            self.summary = self._skim()

    def _skim(self) -> RunSummary:
        reader = self._reader or JournalReader(self._folder.journal, skim=True)
        size = self._folder.journal.stat().st_size  # with any torn line

        def read() -> RunState:
            for event in reader.events():
                self._activity.apply(event, reader.state)
            return reader.state

        status = follow_status(self._folder, read)
        state = reader.state
        self._reader = self.progress = None
        if status.state == "running":
            self._reader = reader
            shares = [usage.share for usage in budget_usage(state, unrecorded_seconds(state))]
            action = self._activity.timer + self._activity.action
            self.progress = RunProgress(action, min(max(shares, default=0), 1))
        return index_cache.summarise(state, status, size)


class LiveListing(Listing):
    """The runs as they stand now. Each has a page, even before its report is written."""

    def __init__(self) -> None:
        self._followers = RunCache(SummaryFollower, _MOST_RUNS)

    def summary_of(self, folder: RunFolder) -> RunSummary:
        return self.summary_and_progress(folder)[0]

    def summary_and_progress(self, folder: RunFolder) -> tuple[RunSummary, RunProgress | None]:
        with self._followers.open(folder) as follower:
            return follower.summary, follower.progress

    def has_page(self, page: Path) -> bool:
        return True
