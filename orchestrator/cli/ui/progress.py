"""Shows a run as it goes: a live panel on a terminal, and plain lines anywhere else."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

from orchestrator.cli.ui.console import say
from orchestrator.cli.ui.summary import REHEARSAL, limits, short
from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_event
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.run import RunState
from orchestrator.journal.status import Status, status_of
from orchestrator.journal.writer import Listener

_RECENT_LINES = 12
_POLL = 0.2
_STARTING = timedelta(seconds=10)  # for a new run's supervisor to take its lock


class _Plain:
    """Stands in for the panel where there is no terminal."""

    def keeps(self, event: e.Event) -> bool:
        return True

    def print(self, text: str, style: str = "") -> None:
        say(text)

    def update(self, event: e.Event, state: RunState) -> None:
        pass

    def close(self) -> None:
        pass


class _Display:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        if sys.stdout.isatty():
            from orchestrator.cli.ui.panel import LivePanel

            self._screen: LivePanel | _Plain = LivePanel(folder.name)
        else:
            self._screen = _Plain()

    def show(self, event: e.Event, state: RunState) -> None:
        if isinstance(event, e.SupervisorStarted):
            self._screen.print(_heading(self._folder, state))
        elif line := self._line(event, state):
            self._screen.print(line, _style(event, state))
        self._screen.update(event, state)

    def catch_up(self, reader: JournalReader) -> None:
        """Read what has happened so far, and show only the last of it."""
        recent: deque[tuple[str, str]] = deque(maxlen=_RECENT_LINES)
        for event in reader.events():
            self._screen.update(event, reader.state)
            if line := self._line(event, reader.state):
                recent.append((line, _style(event, reader.state)))
        self._screen.print(_heading(self._folder, reader.state))
        for line, style in recent:
            self._screen.print(line, style)

    def close(self) -> None:
        self._screen.close()

    def _line(self, event: e.Event, state: RunState) -> str | None:
        text = describe_event(event, state) if self._screen.keeps(event) else None
        is_of_a_lane = (
            state.round and event.lane != state.leader and not isinstance(event, e.InstanceStarted)
        )
        lane = f"lane {event.lane}: " if is_of_a_lane else ""
        return text and f"{event.time.astimezone():%H:%M:%S}  {lane}{text}"


@contextmanager
def display(folder: RunFolder) -> Iterator[Listener]:
    """A listener for a journal's events."""
    with closing(_Display(folder)) as shown:
        yield shown.show


def follow(folder: RunFolder) -> Status:
    """Show a run that another process supervises, until none does. Writes nothing."""
    reader = JournalReader(folder.journal)
    with closing(_Display(folder)) as shown:
        shown.catch_up(reader)
        for event in events_until_end(folder, reader):
            shown.show(event, reader.state)
    return status_of(folder, reader.state, supervised=False)


def events_until_end(folder: RunFolder, reader: JournalReader) -> Iterator[e.Event]:
    """The events that `reader` has not read, and each new one until no process supervises."""
    while True:
        supervised = folder.is_locked()  # first, so that the last events are not missed
        yield from reader.events()
        if not supervised and not is_starting(reader.state):
            return
        time.sleep(_POLL)


def _style(event: e.Event, state: RunState) -> str:
    if isinstance(event, e.Scored) and event.by in ("agent", "supervisor"):
        return "green" if state.best is event else ""
    return "yellow" if isinstance(event, e.Warned | e.RefusalExplained) else ""


def is_starting(state: RunState) -> bool:
    untouched = isinstance(state.latest, e.RunCreated | e.Inherited)
    return untouched and abs(datetime.now(UTC) - state.latest.time) < _STARTING


def _heading(folder: RunFolder, state: RunState) -> str:
    task = state.task
    model = REHEARSAL if state.created.rehearsal else f"model     {task.model.name}"
    where = f"run       {short(folder.path)} ({task.strategy}, in {task.sandbox.kind})"
    return f"{where}\n{model}\n{limits(task)}\n"
