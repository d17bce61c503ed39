"""What a report needs from a journal and the run's state does not keep: how things went."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Generic, TypeVar

import msgspec

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_event, describe_state
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.lane import Spent
from orchestrator.journal.state.run import RunState
from orchestrator.journal.status import follow_status
from orchestrator.journal.writer import Listener
from orchestrator.messages import Usage
from orchestrator.report.data.diffs import Diff
from orchestrator.report.data.forks import Forks
from orchestrator.report.data.metrics import MetricTable, metrics_of
from orchestrator.report.data.transcripts import Transcripts

E = TypeVar("E", bound=e.Event)

_MOST_REMARKS = 200
_REMARKABLE = (
    e.Warned,
    e.RefusalExplained,
    e.Waiting,
    e.Steered,
    e.Unpinned,
    e.NoteEdited,
    e.ShellOpened,
)
_UNDESCRIBED = {"baseline": "The baseline", "supervisor": "The workspace, scored by the supervisor"}


@dataclass(frozen=True)
class ShownAttempt:
    """One attempt, with what the run had spent by then."""

    number: int
    scored: e.Scored
    spent: Spent  # by the whole run, until then
    is_new_best: bool
    to_beat: int | None  # the number of the attempt that was its lane's best until then

    @property
    def description(self) -> str:
        return self.scored.description or _UNDESCRIBED.get(self.scored.by, "No description")


@dataclass(frozen=True)
class StepRow:
    """One step, with the tokens that it used."""

    number: int
    lane: int
    instance: int | None
    usage: Usage
    is_delegated: bool


@dataclass(frozen=True)
class ResetRow:
    """One reset, with what the run had spent by then."""

    instance: int  # the one that starts
    spent: Spent


@dataclass(frozen=True)
class Moment(Generic[E]):
    """An event, with what the run had spent by then."""

    event: E
    spent: Spent  # by the whole run, until then


@dataclass(frozen=True)
class WindowStart:
    """How the run stood when a schedule's window opened."""

    began: datetime
    spent: Spent
    best: float | None


@dataclass(frozen=True)
class Remark:
    """A line for the report about something that happened during the run."""

    time: datetime
    instance: int | None
    text: str


class History:
    """One pass over a journal. Raises InputError if it is damaged."""

    def __init__(self, folder: RunFolder, listener: Listener | None = None) -> None:
        self.attempts: list[ShownAttempt] = []
        self.steps: list[StepRow] = []
        self.resets: list[ResetRow] = []
        self.compactions: list[Moment[e.ThreadOpened]] = []
        self.signals: dict[int | None, list[Moment[e.Signalled]]] = defaultdict(list)  # by instance
        self.task_changes: list[Moment[e.TaskChanged]] = []
        self.windows: dict[str, WindowStart] = {}  # by when each was due
        self.forks = Forks()
        self.remarks: deque[Remark] = deque(maxlen=_MOST_REMARKS)
        self.remarks_seen = 0
        self.transcripts = Transcripts(folder.images)
        self._numbers: dict[int, int] = {}  # of the attempts, by seq
        self._lane_bests: dict[int, int] = {}  # the number of each lane's best attempt
        self.diffs: dict[tuple[str, str], Diff] = {}  # those already made, by their two trees
        self._metrics = 0, MetricTable([], 0)  # and how many attempts they are of
        self._folder = folder
        self._listener = listener
        self._reader = JournalReader(folder.journal)
        self.update()

    def update(self) -> None:
        """Read what the journal has gained."""
        self.status = follow_status(self._folder, self._read)

    def _read(self) -> RunState:
        reader = self._reader
        for event in reader.events():
            self._apply(event, reader.state)
            self.forks.apply(event, reader.state)
            self.transcripts.apply(event, reader.state)
            if self._listener:
                self._listener(event, reader.state)
        self.state: RunState = reader.state
        self.bytes_read = reader.offset
        return self.state

    @property
    def latest_window(self) -> WindowStart | None:
        """None unless a schedule ran it last, and its window is not the whole of the run."""
        window = self.windows[self.state.window.due] if self.state.window else None
        return window if window and window.spent.steps else None

    @property
    def metrics(self) -> MetricTable:
        if self._metrics[0] != len(self.attempts):
            self._metrics = len(self.attempts), metrics_of(self.state.attempts)
        return self._metrics[1]

    def _apply(self, event: e.Event, state: RunState) -> None:
        match event:
            case e.Replied() if state.spent.steps > len(self.steps):
                where = state.spent.steps, event.lane, event.instance
                self.steps.append(StepRow(*where, event.usage, event.purpose == "delegate"))
            case e.Rescored():
                self._follow_rescoring(state)
                self._note_lane_bests(state)
            case e.ThreadOpened(is_compaction=True):
                compacted = msgspec.structs.replace(event, messages=())  # they can be megabytes
                self.compactions.append(Moment(compacted, replace(state.spent)))
            case e.Signalled():
                self._signal(event, state)
            case e.Scored() if len(state.attempts) > len(self.attempts):
                self._attempt(event, state)
            case e.Forked():
                self._note_lane_bests(state)
            case e.InstanceStarted() if state.resets > len(self.resets):
                self.resets.append(ResetRow(len(state.instances), replace(state.spent)))
            case e.WindowOpened():
                best = state.best.value if state.best else None
                self.windows.setdefault(
                    event.due, WindowStart(event.time, replace(state.spent), best)
                )
            case e.TaskChanged():
                self.diffs.clear()  # there may be more secrets to mask
                self.task_changes.append(Moment(event, replace(state.spent)))
                self._remark(event, describe_event(event, state) or "")
            case e.RunEnded():
                self._remark(event, f"the run {describe_state(event.state, event.reason)}")
            case e.SupervisorStarted() if state.instances:
                self._remark(event, "the run resumed")
            case _ if isinstance(event, _REMARKABLE):
                self._remark(event, describe_event(event, state) or "")

    def _attempt(self, event: e.Scored, state: RunState) -> None:
        number = self._numbers[event.seq] = len(self.attempts)
        to_beat = self._lane_bests.get(event.lane)
        is_new_best = state.best is event
        self.attempts.append(
            ShownAttempt(number, event, replace(state.spent), is_new_best, to_beat)
        )
        self._note_lane_bests(state)

    def _note_lane_bests(self, state: RunState) -> None:
        self._lane_bests = {
            number: self._numbers[lane.best.seq]
            for number, lane in state.lanes.items()
            if lane.best
        }

    def _signal(self, event: e.Signalled, state: RunState) -> None:
        """A signal that is journalled again while it lasts is shown once, as it last stood."""
        known = self.signals[event.instance]
        for index, moment in enumerate(known):
            if moment.event.name == event.name and event.first_step <= moment.event.last_step:
                first = min(event.first_step, moment.event.first_step)
                known[index] = Moment(
                    msgspec.structs.replace(event, first_step=first), moment.spent
                )
                return
        known.append(Moment(event, replace(state.spent)))

    def _follow_rescoring(self, state: RunState) -> None:
        """The best is now one of the new scorings, and no night's gain is counted across them."""
        self.attempts = [
            replace(row, is_new_best=True) if row.scored is state.best else row
            for row in self.attempts
        ]
        best = state.best.value if state.best else None
        for due, window in self.windows.items():
            is_unused = window.spent.steps == state.spent.steps
            self.windows[due] = replace(window, best=best if is_unused else None)

    def _remark(self, event: e.Event, text: str) -> None:
        self.remarks.append(Remark(event.time, event.instance, text))
        self.remarks_seen += 1
