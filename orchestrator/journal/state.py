"""What a journal's events add up to. The supervisor decides from this and from nothing else."""

import math
from dataclasses import dataclass, field
from typing import cast, get_args

from orchestrator.journal import events as e
from orchestrator.journal.threads import Thread
from orchestrator.task.schema import Budget, Check, Task

ENDINGS = frozenset(get_args(e.Ending))


@dataclass
class Spent:
    seconds: float = 0
    tokens: int = 0
    cost: float | None = 0  # None once anything had no price
    steps: int = 0

    def add(self, charge: e.Charged) -> None:
        self.tokens += charge.usage.tokens
        self.cost = None if self.cost is None or charge.cost is None else self.cost + charge.cost
        self.steps += isinstance(charge, e.Replied) and charge.purpose == "work"


@dataclass(frozen=True)
class Note:
    number: int  # of the instance that left it
    origin: e.NoteOrigin
    text: str


@dataclass
class Instance:
    number: int
    lane: int
    started: e.InstanceStarted
    spent: Spent = field(default_factory=Spent)
    threads: dict[e.Purpose, Thread] = field(default_factory=dict)  # the latest for each purpose
    attempts: list[e.Scored] = field(default_factory=list)
    idles: int = 0
    announced: bool = False
    ended_by: e.EndedBy | None = None
    note: Note | None = None
    compactions: int = 0
    reviewed: bool = False
    parked: bool = False
    wiped: bool = False

    @property
    def thread(self) -> Thread:
        return self.threads["work"]

    @property
    def asked_scorings(self) -> int:
        return sum(attempt.by == "agent" for attempt in self.attempts)


@dataclass
class Lane:
    number: int
    spent: Spent = field(default_factory=Spent)
    instance: Instance | None = None  # from its start until its wipe
    note: Note | None = None  # the latest
    notices: list[str] = field(default_factory=list)
    image: str | None = None
    snapshot: e.SnapshotTaken | None = None  # the latest
    idle_tree: str | None = None  # the workspace when the last idle spell ended
    idle_spells: int = 0  # in a row, with nothing changed
    last_call: int = 0  # its seq
    restored: bool = True  # nothing has been done since the workspace was written

    def still_holds(self, verdict: e.Event, check: Check) -> bool:
        """Whether a check of the same files need not be repeated. `clean` sees nothing else."""
        unmoved = verdict.lane == self.number and verdict.seq > self.last_call
        return check.where == "clean" or unmoved


class RunState:
    def __init__(self, created: e.RunCreated) -> None:
        self.created = created
        self.task = Task.model_validate(created.task)
        self.latest: e.Event = created
        self.inherited: e.Inherited | None = None
        self.window: e.WindowOpened | None = None
        self._before_window: dict[str, dict[str, float]] = {}
        self.model: e.ModelChecked | None = None
        self.copied: e.WorkspaceCopied | None = None
        self.setup: e.SetupFinished | None = None
        self.ending: e.Ending | None = None
        self.ended: e.RunEnded | None = None
        self.spent = Spent()
        self.lanes = {1: Lane(1)}
        self.instances: list[Instance] = []
        self.threads: dict[int, Thread] = {}  # those of live instances
        self.threads_opened = 0
        self.in_flight: dict[int | None, e.Requested] = {}  # by thread
        self.snapshots: dict[int, e.SnapshotTaken] = {}
        self.kept_trees: set[str] = set()
        self.attempts: list[e.Scored] = []
        self.confirmations: list[e.Scored] = []  # of the present best
        self.best: e.Scored | None = None
        self.done_checks: list[e.DoneChecked] = []
        self.pinned: list[str] = []
        self.person_lines: tuple[str, ...] = ()
        self.requests_seen: set[str] = set()

    @property
    def baseline(self) -> e.Scored | None:
        return next((a for a in reversed(self.attempts) if a.by == "baseline"), None)

    @property
    def budget(self) -> Budget:
        """The task's, lowered to what the present window allows."""
        if self.window is None:
            return self.task.budget
        before, overall = self._before_window[self.window.due], dict(self.task.budget)
        caps = {key: before[key] + cap for key, cap in self.window.budget.items()}
        lowered = {key: cap for key, cap in caps.items() if cap < (overall[key] or math.inf)}
        return self.task.budget.model_copy(update=lowered)

    @property
    def trees_in_use(self) -> set[str]:
        latest = {lane.snapshot.tree for lane in self.lanes.values() if lane.snapshot}
        return self.kept_trees | latest

    @property
    def is_called_off(self) -> bool:
        """A person or a schedule wants the run to end, so nothing is worth waiting for."""
        return self.ending in ("stop", "until")

    @property
    def rules(self) -> list[str]:
        return [*self.task.rules, *self.pinned]

    def apply(self, event: e.Event) -> None:
        lane = self.lanes[event.lane]
        accounts = [self.spent, lane.spent, *([lane.instance.spent] if lane.instance else [])]
        worked = event.clock - lane.spent.seconds
        for spent in accounts:
            spent.seconds += worked
            if isinstance(event, e.Charged):
                spent.add(event)
        if event.thread is not None:
            self._apply_to_thread(event, lane)
        else:
            self._apply_to_run(event)
            self._apply_to_lane(event, lane)
            if lane.instance:
                self._apply_to_instance(event, lane, lane.instance)
        self.latest = event

    def _apply_to_run(self, event: e.Event) -> None:
        match event:
            case e.SupervisorStarted():
                self.ending = self.ended = self.window = None
            case e.WindowOpened():
                self.window, spent = event, self.spent
                used = {"time": spent.seconds, "tokens": spent.tokens, "cost": spent.cost or 0}
                used |= {"steps": spent.steps, "instances": len(self.instances)}
                self._before_window.setdefault(event.due, used)
            case e.Inherited():
                self.inherited = event
                self.kept_trees |= event.trees
            case e.ModelChecked():
                self.model = event
                if not event.priced:
                    self.spent.cost = None
            case e.TaskChanged():
                self.task = Task.model_validate(event.task)
            case e.RunEnding():
                self.ending = event.reason
            case e.RunEnded():
                self.ended = event
            case e.WorkspaceCopied():
                self.copied = event
            case e.DoneChecked():
                self.done_checks.append(event)
            case e.Scored():
                self._apply_score(event)

    def _apply_score(self, attempt: e.Scored) -> None:
        if attempt.by == "confirm":
            self.confirmations.append(attempt)
            return
        self.attempts.append(attempt)
        score, best = self.task.score, self.best.value if self.best else None
        value = attempt.value
        if score and value is not None and (best is None or score.beats(value, best)):
            self.best, self.confirmations = attempt, []
            self.kept_trees |= {attempt.tree, self.snapshots[attempt.snapshot].tree}

    def _apply_to_lane(self, event: e.Event, lane: Lane) -> None:
        match event:
            case e.SetupFinished():
                self.setup, lane.image = event, event.base
            case e.SandboxSaved():
                lane.image = event.image
            case e.Restored():
                lane.image, lane.restored = event.image, True
            case e.SnapshotTaken():
                self.snapshots[event.number] = lane.snapshot = event
                if event.number == 0:
                    self.kept_trees.add(event.tree)
                    lane.idle_tree = event.tree
            case e.InstanceStarted():
                lane.instance = Instance(len(self.instances) + 1, lane.number, event)
                self.instances.append(lane.instance)
                lane.restored = False
            case e.RunEnded(reason="stalled"):
                lane.idle_spells = 0
            case e.Noticed():
                lane.notices.append(event.text)
            case e.Steered():
                self.requests_seen.add(event.request)
                self.pinned += [event.text] if event.pinned else []
                kind = "A new rule" if event.pinned else "A message"
                lane.notices.append(f"{kind} from the person running this task:\n\n{event.text}")
            case e.NoteEdited():
                self._apply_edit(event)
            case e.NoteApproved():
                self.instances[event.number - 1].reviewed = True

    def _apply_edit(self, edit: e.NoteEdited) -> None:
        self.requests_seen.add(edit.request or "")
        self.person_lines = edit.kept
        instance = self.instances[edit.number - 1]
        lane = self.lanes[instance.lane]
        instance.note, instance.reviewed = Note(edit.number, "person", edit.text), True
        if lane.note and lane.note.number == edit.number:
            lane.note = instance.note

    def _apply_to_instance(self, event: e.Event, lane: Lane, instance: Instance) -> None:
        match event:
            case e.Scored(by="agent" | "supervisor"):
                instance.attempts.append(event)
            case e.ResetAnnounced():
                instance.announced = True
            case e.Idled():
                instance.idles += 1
                if instance.idles % 2 == 0:
                    lane.idle_spells = lane.idle_spells + 1 if event.tree == lane.idle_tree else 0
                    lane.idle_tree = event.tree
            case e.Triggered():
                instance.ended_by = event.by
                if event.by in ENDINGS:
                    self.ending = cast(e.Ending, event.by)
            case e.NoteWritten():
                lane.note = instance.note = Note(instance.number, event.origin, event.text)
            case e.InstanceEnded():
                instance.wiped, lane.instance = True, None
                self._close_threads(lane, instance, keep=None)
            case e.InstanceParked():
                instance.parked = True
                self._close_threads(lane, instance, keep="work")
            case e.InstanceContinued():
                instance.parked, instance.announced = False, False
                instance.ended_by = instance.note = None

    def _close_threads(self, lane: Lane, instance: Instance, keep: e.Purpose | None) -> None:
        for purpose in instance.threads.keys() - {keep}:
            del self.threads[instance.threads.pop(purpose).number]
        if lane.snapshot:
            self.kept_trees.add(lane.snapshot.tree)

    def _apply_to_thread(self, event: e.Event, lane: Lane) -> None:
        assert event.thread is not None
        match event:
            case e.ThreadOpened():
                assert lane.instance
                thread = Thread(event, self.threads[event.parent] if event.parent else None)
                if replaced := lane.instance.threads.get(event.purpose):
                    del self.threads[replaced.number]
                    lane.instance.compactions += event.why not in (None, "model")
                self.threads[event.thread] = lane.instance.threads[event.purpose] = thread
                self.threads_opened = event.thread
            case e.Requested():
                self.in_flight[event.thread] = event
            case e.Charged():
                del self.in_flight[event.thread]
            case e.CallStarted() if self.threads[event.thread].purpose == "work":
                lane.last_call = event.seq
            case e.Prompted(why="notice"):
                lane.notices.clear()
        self.threads[event.thread].apply(event)
