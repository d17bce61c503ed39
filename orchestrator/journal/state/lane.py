"""Lanes and their instances, as their events tell them."""

from dataclasses import dataclass, field

from orchestrator.journal import events as e
from orchestrator.journal.state.streaks import Streaks
from orchestrator.journal.state.thread import Thread
from orchestrator.task.sections.checks import Check

_SEEN_BY_SIGNALS = {e.Replied, e.CallAnswered, e.Scored, e.Steered}
# Three lines in four of a journal. Passing them by keeps a long one quick to replay.
_OF_THREADS_ONLY = {e.Requested, e.CallStarted, e.CallAnswered}


@dataclass
class Spent:
    """The time, tokens, money, steps and attempts that a run, a lane or an instance has used."""

    seconds: float = 0
    tokens: int = 0
    cost: float | None = 0  # None once anything had no price
    steps: int = 0
    attempts: int = 0  # the scorings that the agent asked for

    def add(self, tokens: int, cost: float | None, is_step: bool = False) -> None:
        if tokens:
            self.tokens += tokens
            self.cost = None if self.cost is None or cost is None else self.cost + cost
        self.steps += is_step


@dataclass(frozen=True)
class Note:
    """What an instance leaves for the next one."""

    number: int  # of the instance that left it
    origin: e.NoteOrigin
    text: str


@dataclass
class InstanceState:
    """What the journal says of one instance: its spending, threads, attempts and note."""

    number: int
    lane: int
    started: e.InstanceStarted
    best_at_start: float | None
    spent: Spent = field(default_factory=Spent)
    threads: dict[e.Purpose, Thread] = field(default_factory=dict)  # the latest for each purpose
    sides: list[int] = field(default_factory=list)  # an external agent's other threads
    splices: list[e.Spliced] = field(default_factory=list)
    attempts: list[e.Scored] = field(default_factory=list)
    unread: list[e.Event] = field(default_factory=list)  # by whoever looks for signals
    signals: dict[str, e.Signalled] = field(default_factory=dict)  # the latest of each
    judged: dict[str, e.Judged] = field(default_factory=dict)
    own_steps: int = 0  # without those of sub-agents, as signals count them
    corrections: list[str] = field(default_factory=list)  # notices that overrule its opening
    idles: int = 0
    announced: bool = False
    ended_by: e.EndedBy | None = None
    ended_by_window_budget: bool = False  # and not by the task's own
    note: Note | None = None
    compactions: int = 0
    budget_summaries: int = 0  # compactions made so that the rest of the budget could be used
    reviewed: bool = False
    parked: bool = False
    wiped: bool = False

    @property
    def thread(self) -> Thread:
        return self.threads["work"]

    def apply(self, event: e.Event) -> None:
        match event:
            case e.Replied(purpose="work"):
                self.own_steps += 1
            case e.Scored(by="agent" | "supervisor"):
                self.attempts.append(event)
            case e.Signalled():
                self.signals[event.name] = event
            case e.Judged():
                self.judged[event.question] = event
            case e.ResetAnnounced():
                self.announced = True
            case e.Idled():
                self.idles += 1
            case e.Triggered():
                self.ended_by = event.by
            case e.NoteWritten():
                self.note = Note(self.number, event.origin, event.text)
            case e.InstanceParked():
                self.parked = True
            case e.InstanceContinued():
                self.parked = self.announced = False
                self.ended_by = self.note = None
                self.judged.pop("outcome", None)
            case e.ThreadOpened():
                self.compactions += event.is_compaction
                self.budget_summaries += event.is_compaction and event.why == "budget"
            case e.Spliced():
                self.splices.append(event)


@dataclass
class LaneState:
    """What the journal says of one lane: its instance, note, snapshot and best attempt."""

    number: int
    spent: Spent = field(default_factory=Spent)
    instance: InstanceState | None = None  # from its start until its wipe
    note: Note | None = None  # the latest
    notices: list[str] = field(default_factory=list)
    image: str | None = None
    snapshot: e.SnapshotTaken | None = None  # the latest
    streaks: Streaks = field(default_factory=Streaks)
    best: e.Scored | None = None
    answer: str = ""  # its last reply, if that called no tool
    length: int = 0  # of its conversation, in tokens
    features: list[str] = field(default_factory=list)
    features_checked: int = 0
    memories: dict[str, str] = field(default_factory=dict)
    branch: e.Branch | None = None  # how it began, unless it is the first
    limits: dict[str, float] = field(default_factory=dict)  # while its round is open
    finished: e.EndedBy | None = None
    closed: bool = False
    last_call: int = 0  # the seq of the latest event that may have changed its sandbox
    restored: bool = True  # nothing has been done since the workspace was written
    needs_restart: bool = False  # its sandbox may still have the settings of an earlier task
    checks_since: int = 0  # the seq of the latest change that could alter what a check finds

    @property
    def best_tree(self) -> str | None:
        """Of a best that the lane only began with, its first files are all that is kept."""
        if self.branch and self.best and self.best.seq == self.branch.score:
            return self.branch.tree
        return self.best.tree if self.best else None

    def is_check_current(self, verdict: e.Event, check: Check) -> bool:
        """Whether a check of the same files need not be repeated. `clean` sees nothing else."""
        unmoved = verdict.lane == self.number and verdict.seq > self.last_call
        return verdict.seq > self.checks_since and (check.where == "clean" or unmoved)

    def apply(self, event: e.Event) -> None:
        if self.instance and type(event) in _SEEN_BY_SIGNALS:
            self.instance.unread.append(event)
        if type(event) in _OF_THREADS_ONLY:
            return
        if self.instance:
            self.instance.apply(event)
        self._count_streaks(event)
        self._follow_sandbox(event)
        match event:
            case e.Replied(purpose="work"):
                self.answer = "" if event.reply.calls else event.reply.text
                self.length = event.usage.tokens
            case e.LaneFinished():
                self.finished = event.why
            case e.FeaturesListed():
                self.features += event.items
                self.features_checked = max(event.checked, self.features_checked)
            case e.Remembered():
                self.memories.pop(event.path, None)
                self.memories.update({} if event.text is None else {event.path: event.text})
            case e.Noticed():
                self.notices.append(event.text)
            case e.Prompted(why="notice"):
                self.notices.clear()
            case e.NoteWritten() if self.instance:
                self.note = self.instance.note

    def _follow_sandbox(self, event: e.Event) -> None:
        match event:
            case e.SandboxSaved():
                self.image = event.image
            case e.SandboxRestarted():
                self.needs_restart = False
            case e.Restored():
                self.image = event.image
                self.restored = True

    def _count_streaks(self, event: e.Event) -> None:
        match event:
            case e.Replied(purpose="work" | "delegate"):
                self.streaks.count_step(event)
            case e.Idled():
                self.streaks.count_stop(event.tree)
            case e.AgentCrashed():
                self.streaks.count_crash(event.how)
            case e.FeaturesListed() if event.checked > self.features_checked:
                self.streaks.count_progress()
