"""Tells from their journals when runs have started well, so that nobody need stay to look."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader

# A provider rejects a request at once, but may take minutes over a reply.
_TIME_TO_REJECT = timedelta(seconds=5)


class StartWatch:
    """Watches a run's folder, or a comparison's, for a supervisor that began after `since`."""

    def __init__(self, folder: Path, since: datetime) -> None:
        self._folder = folder
        self._since = since
        # A run is made under another name and moved, and a false start is made anew in its place.
        self._starts: dict[tuple[Path, str | None], _Start] = {}

    def has_started(self) -> bool:
        """Whether a run is past its key, its setup and its baseline, with no request rejected."""
        for path in [self._folder, *self._folder.glob("runs/*")]:
            run = RunFolder(path)
            with suppress(OSError, InputError):  # the supervisor reports a journal's troubles
                if run.journal.stat().st_mtime >= self._since.timestamp() - 2:
                    key = path, run.run_id()
                    if self._starts.setdefault(key, _Start(run, self._since)).is_good():
                        return True
        return False


class _Start:
    def __init__(self, run: RunFolder, since: datetime) -> None:
        self._reader = JournalReader(run.journal, skim=True)
        self._since = since
        self._is_ours = False
        self._is_model_checked = False
        self._good_from: datetime | None = None

    def is_good(self) -> bool:
        for event in self._reader.events():
            if isinstance(event, e.SupervisorStarted):
                self._is_ours = event.time >= self._since
            elif self._is_ours and self._is_proof(event):
                return True
        if self._reader.state.rescoring:  # after a change, this is as a baseline is to a new run
            return False
        return self._good_from is not None and datetime.now(UTC) >= self._good_from

    def _is_proof(self, event: e.Event) -> bool:
        state = self._reader.state
        match event:
            case e.ModelChecked():
                self._is_model_checked = True
                if state.has_spent:  # it may go on with a command or a scoring of any length
                    self._good_from = event.time + _TIME_TO_REJECT
                return bool(state.window and state.window.not_before)
            case e.InstanceStarted() | e.Requested():
                self._good_from = event.time + _TIME_TO_REJECT
            case e.RequestFailed() | e.RunEnded():
                self._good_from = None
        return isinstance(event, e.Replied | e.Waiting) and self._is_model_checked
