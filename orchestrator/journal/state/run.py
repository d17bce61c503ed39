"""What a journal's events add up to. The supervisor decides from this and from nothing else."""

import math
from typing import cast, get_args

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState, LaneState, Note, Spent
from orchestrator.journal.state.lessons import LessonsState
from orchestrator.journal.state.thread import Thread
from orchestrator.task.schema import Task
from orchestrator.task.sections.budget import Budget
from orchestrator.task.sections.model import ModelSpec

ENDINGS = frozenset(get_args(e.Ending))


class RunState:
    """What the journal says of a whole run. `apply` brings it up to date with one event."""

    def __init__(self, created: e.RunCreated) -> None:
        self.created = created
        self.task = Task.model_validate(created.task)
        self._chat_models = created.chat_models
        if self._chat_models is None:
            self._chat_models = tuple(spec.name for spec in self.task.models)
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
        self.lanes = {1: LaneState(1)}
        self.leader = 1
        self.rounds: list[e.Forked] = []
        self.round: e.Forked | None = None  # the one that is open
        self.fruitless_rounds = 0  # in a row, in which no lane had anything to score
        self.instances: list[InstanceState] = []
        self.resets = 0  # instances that began in a lane after a wipe there
        self.threads: dict[int, Thread] = {}  # those of live instances
        self.threads_opened = 0
        self.in_flight: dict[int | None, e.Requested] = {}  # by thread
        self.failed_calls = 0
        self.refusals: list[e.RefusalExplained] = []
        self.snapshots: dict[int, e.SnapshotTaken] = {}
        self.kept_trees: set[str] = set()
        self.attempts: list[e.Scored] = []
        self.confirmations: list[e.Scored] = []  # of the present best
        self.baseline_confirmations: list[e.Scored] = []  # measured in turn with those
        self.best: e.Scored | None = None  # the run's result
        self.best_of_all: e.Scored | None = None  # also of the scorings that do not count
        self.checkpoint = 0.0  # the latest that was passed, as a share of the budget
        self.lessons = LessonsState()
        self.done_checks: list[e.DoneChecked] = []
        self.done: e.DoneChecked | None = None  # the check that ends the run
        self.pinned: list[str] = []
        self.person_lines: tuple[str, ...] = ()
        self.requests_seen: set[str] = set()
        self.hosts: dict[tuple[str, e.HostOutcome], list[str]] = {}  # by sandbox and outcome

    @property
    def baseline(self) -> e.Scored | None:
        return next((a for a in reversed(self.attempts) if a.by == "baseline"), None)

    @property
    def parent(self) -> e.Parent | None:
        return self.inherited.parent if self.inherited else None

    @property
    def starting_snapshot(self) -> e.SnapshotTaken | None:
        """The files that the first instance gets. See `adopt_parents_files` for a branch's."""
        return self.snapshots.get(2 if self.inherited and self.inherited.is_merged else 0)

    @property
    def given_notes(self) -> str:
        """What it had for a note before any of its own instances wrote one."""
        notes = (self.parent.note if self.parent else "", self.created.initial_note)
        return "\n\n".join(filter(None, notes))

    @property
    def budget(self) -> Budget:
        """The task's, lowered to what the present window allows."""
        if self.window is None:
            return self.task.budget
        before = self._before_window[self.window.due]
        overall = dict(self.task.budget)
        caps = {key: before[key] + cap for key, cap in self.window.budget.items()}
        lowered = {key: cap for key, cap in caps.items() if cap < (overall[key] or math.inf)}
        return self.task.budget.but(**lowered)

    def as_begun(self, spec: ModelSpec) -> ModelSpec:
        """One of the task's models, kept on chat completions if the run began there."""
        return spec.kept_on_chat(self._chat_models)

    def is_nightly(self, ending: e.EndedBy) -> bool:
        """Whether it was the window's budget that ran out, and not the task's."""
        key = ending.removeprefix("budget_")
        return key != ending and getattr(self.budget, key) != getattr(self.task.budget, key)

    @property
    def trees_in_use(self) -> set[str]:
        latest = {lane.snapshot.tree for lane in self.lanes.values() if lane.snapshot}
        return self.kept_trees | latest

    @property
    def whole_trees(self) -> set[str]:
        """Those in use that may never be thinned, since the run could still be made from them."""
        lanes = [lane for lane in self.lanes.values() if not lane.closed]
        attempts = [self.baseline, self.best, self.best_of_all, *(lane.best for lane in lanes)]
        taken = [self.snapshots.get(0), self.starting_snapshot, *(lane.snapshot for lane in lanes)]
        taken += [self.snapshots[attempt.snapshot] for attempt in attempts if attempt]
        if self.created.equal_terms and self.checkpoint < 1:  # even if its lane has lost
            taken.append(self.snapshots.get(max(self.snapshots, default=0)))
        trees: set[str | None] = {each.tree for each in (*attempts, *taken) if each}
        # An advisor may have any lane of the last round go on from its best.
        for branch in self.rounds[-1].branches if self.rounds else ():
            trees |= {self.lanes[branch.lane].best_tree, branch.tree if self.round else None}
        if self.inherited and not self.instances:
            trees |= self.inherited.trees
        return {tree for tree in self.trees_in_use if tree in trees}

    @property
    def proposes_lessons(self) -> bool:
        return bool(self.task.lessons and self.task.lessons.propose and not self.created.rehearsal)

    @property
    def has_spent(self) -> bool:
        """Whether it has cost anything. An advisor is paid before the first instance starts."""
        return bool(self.instances or self.spent.tokens)

    @property
    def failed_before_spending(self) -> bool:
        """It was refused before it had begun, so a new run may take its place."""
        reason = self.ended.reason if self.ended else None
        return reason in ("bad_input", "rejected") and not self.has_spent

    @property
    def stop_requested(self) -> bool:
        """A person or a schedule wants the run to end, so nothing is worth waiting for."""
        return self.ending in ("stop", "until")

    @property
    def rules(self) -> list[str]:
        return [*self.task.rules, *self.pinned]

    def apply(self, event: e.Event, with_threads: bool = True) -> None:
        lane = self.lanes[event.lane]
        worked = event.clock - lane.spent.seconds
        is_attempt = isinstance(event, e.Scored) and event.by == "agent"
        for spent in self._accounts(lane):
            spent.seconds += worked
            spent.attempts += is_attempt
        if isinstance(event, e.Charged):
            self.charge(event.lane, event.usage.tokens, event.cost, event.is_step)
        lane.apply(event)
        self.lessons.apply(event, self.spent.steps)
        if event.thread is not None and with_threads:
            self._apply_to_threads(event, lane)
        elif event.thread is None:
            self._apply_to_run(event)
            self._apply_to_work(event, lane)
            self._apply_from_people(event)
        self.latest = event

    def charge(self, lane: int, tokens: int, cost: float | None, is_step: bool) -> None:
        if tokens and cost is not None and not self.spent.tokens:
            self._start_costs_at(0)  # a model with no known price may report its bill
        for spent in self._accounts(self.lanes[lane]):
            spent.add(tokens, cost, is_step)

    def _accounts(self, lane: LaneState) -> tuple[Spent, ...]:
        own = self.spent, lane.spent
        return (*own, lane.instance.spent) if lane.instance else own

    def _apply_to_run(self, event: e.Event) -> None:
        match event:
            case e.SupervisorStarted():
                self.ending = self.ended = self.window = None
            case e.WindowOpened():
                self.window = event
                spent = self.spent
                used = {"time": spent.seconds, "tokens": spent.tokens, "cost": spent.cost or 0}
                used |= {"steps": spent.steps, "instances": len(self.instances)}
                used["attempts"] = spent.attempts
                self._before_window.setdefault(event.due, used)
            case e.Inherited():
                self.inherited = event
                self.kept_trees |= event.trees
            case e.ModelChecked():
                self.model = event
                if not self.spent.tokens:
                    self._start_costs_at(0 if event.priced else None)
            case e.RefusalExplained():
                self.refusals.append(event)
            case e.TaskChanged():
                self.task = Task.model_validate(event.task)
                self._clear_streaks()
            case e.WorkspaceCopied():
                self.copied = event
            case e.HostRequested():
                self.hosts.setdefault((event.by, event.outcome), []).append(event.host)
            case e.RunEnding():
                self.ending = event.reason
            case e.Triggered() if event.by in ENDINGS:
                self.ending = cast(e.Ending, event.by)
            case e.RunEnded():
                self.ended = event
                if event.reason in e.LOOPS:
                    self._clear_streaks()

    def _start_costs_at(self, cost: float | None) -> None:
        for spent in (self.spent, *(lane.spent for lane in self.lanes.values())):
            spent.cost = cost

    def _clear_streaks(self) -> None:
        """A resume after a loop, or with other settings, gets a fresh chance."""
        self.lanes[self.leader].streaks.clear()
        self.fruitless_rounds = 0

    def _apply_to_work(self, event: e.Event, lane: LaneState) -> None:
        match event:
            case e.SetupFinished():
                self.setup = event
                lane.image = event.base
            case e.SnapshotTaken():
                self.snapshots[event.number] = lane.snapshot = event
                if event.number == 0 or event is self.starting_snapshot:
                    self.kept_trees.add(event.tree)
                    lane.streaks.tree = event.tree
            case e.Scored():
                self._apply_score(event)
            case e.DoneChecked():
                self.done_checks.append(event)
                is_last_word = event.by == "reviewer" or not self.task.is_reviewed
                if event.passed and is_last_word and event.occasion != "strategy":
                    self.done = event
            case e.CheckpointPassed():
                self.checkpoint = event.share
            case e.InstanceStarted():
                self.checkpoint = min(self.checkpoint, 0.99)  # a resumed run will end once more
                self.resets += any(i.wiped and i.lane == lane.number for i in self.instances)
                best = lane.best.value if lane.best else None
                lane.instance = InstanceState(len(self.instances) + 1, lane.number, event, best)
                self.instances.append(lane.instance)
                lane.restored = False
            case e.Triggered() if lane.instance:
                lane.instance.ended_by_window_budget = self.is_nightly(event.by)
            case e.InstanceEnded():
                self._close_threads(lane, keep=None)
            case e.InstanceParked():
                self._close_threads(lane, keep="work")
            case e.Forked():
                self._open_round(event)
            case e.Picked():
                self._close_round(event.lane)

    def _apply_from_people(self, event: e.Event) -> None:
        match event:
            case e.Steered():
                self.requests_seen.add(event.request)
                self.pinned += [event.text] if event.pinned else []
                kind = "A new rule" if event.pinned else "A message"
                notice = f"{kind} from the person running this task:\n\n{event.text}"
                for lane in self.lanes.values():
                    lane.notices.append(notice)
            case e.ShellOpened():
                self.requests_seen.add(event.request)
            case e.NoteApproved():
                self.instances[event.number - 1].reviewed = True
            case e.NoteEdited():
                self.requests_seen.add(event.request or "")
                self.person_lines = event.kept
                author = self.instances[event.number - 1]
                author.note = Note(event.number, "person", event.text)
                author.reviewed = True
                for lane in self.lanes.values():
                    if lane.note and lane.note.number == event.number:
                        lane.note = author.note

    def _apply_score(self, attempt: e.Scored) -> None:
        if attempt.by == "confirm_baseline":
            self.baseline_confirmations.append(attempt)
            return
        if attempt.by == "confirm":
            self.confirmations.append(attempt)
            return
        self.attempts.append(attempt)
        if not self.task.visible_score:  # only the last word counts, and no lane hears of it
            if attempt.by == "final":
                self.best_of_all = None if attempt.error else attempt
                self._set_best(self.best_of_all)
                self.kept_trees |= {attempt.tree, self.snapshots[attempt.snapshot].tree}
            return
        lane = self.lanes[attempt.lane]
        is_best = self._improves(attempt, lane.best)
        if (is_best and attempt.by != "baseline") or self._is_new_experiment(attempt):
            lane.streaks.count_progress()
        if is_best:
            lane.best = attempt
        if self._improves(attempt, self.best_of_all):
            self.best_of_all = attempt
        if attempt.occasion != "strategy" and self._improves(attempt, self.best):
            self._set_best(attempt)
        if is_best or attempt is self.best or attempt is self.best_of_all:
            self.kept_trees |= {attempt.tree, self.snapshots[attempt.snapshot].tree}

    def _set_best(self, attempt: e.Scored | None) -> None:
        self.best = attempt
        self.confirmations = []
        self.baseline_confirmations = []

    def _is_new_experiment(self, attempt: e.Scored) -> bool:
        """The agent had other files scored, with another result: it is trying, if in vain."""
        if attempt.by != "agent" or len(self.attempts) < 2:
            return False
        before = self.attempts[-2]
        return attempt.tree != before.tree and attempt.value != before.value

    def _improves(self, attempt: e.Scored, best: e.Scored | None) -> bool:
        if self.task.score is None or attempt.value is None:
            return False
        if best is None or best.value is None:
            return True
        return self.task.score.is_new_best(attempt.value, best.value)

    def _open_round(self, forked: e.Forked) -> None:
        self.round = forked
        self.rounds.append(forked)
        leader = self.lanes[forked.lane]
        scored = {a.seq: a for a in self.attempts if not a.error}
        for branch in forked.branches:
            self.kept_trees.add(branch.tree)
            self.lanes[branch.lane] = LaneState(
                branch.lane,
                note=leader.note if self.task.reset.enabled else None,
                notices=[*leader.notices],
                streaks=leader.streaks.for_branch(branch.tree),
                best=scored.get(branch.score or 0),
                features=[*leader.features],
                features_checked=leader.features_checked,
                branch=branch,
                limits=forked.limits,
            )

    def _close_round(self, winner: int) -> None:
        assert self.round
        tried = self.attempts and self.attempts[-1].seq > self.round.seq
        self.fruitless_rounds = 0 if tried else self.fruitless_rounds + 1
        self.leader = winner
        self.round = None
        for lane in self.lanes.values():
            lane.limits = {}
            lane.closed = lane.number != winner
            if lane.closed and lane.instance:
                self._close_threads(lane, keep=None)

    def _close_threads(self, lane: LaneState, keep: e.Purpose | None) -> None:
        """Keeping none is the wipe."""
        instance = lane.instance
        assert instance
        for purpose in instance.threads.keys() - {keep}:
            del self.threads[instance.threads.pop(purpose).number]
        while instance.sides:
            del self.threads[instance.sides.pop()]
        if keep is None:
            instance.splices = []
            instance.wiped = True
            instance.unread = []
            lane.instance = None
        if lane.snapshot:
            self.kept_trees.add(lane.snapshot.tree)

    def _apply_to_threads(self, event: e.Event, lane: LaneState) -> None:
        assert event.thread is not None
        if isinstance(event, e.ThreadOpened):
            self._open_thread(event, lane)
        thread = self.threads[event.thread]
        thread.apply(event)
        match event:
            case e.Requested():
                self.in_flight[thread.number] = event
            case e.Charged():
                del self.in_flight[thread.number]
                if thread.purpose == "judge" and thread.replies:  # it answers once, and is gone
                    del self.threads[thread.number]
            case e.CallStarted() | e.Relayed() if thread.purpose != "review":
                lane.last_call = event.seq
                lane.streaks.count_action(event)
            case e.CallAnswered():
                self.failed_calls += event.result.failed

    def _open_thread(self, opened: e.ThreadOpened, lane: LaneState) -> None:
        thread = Thread(opened, self.threads[opened.parent] if opened.parent else None)
        self.threads[thread.number] = thread
        self.threads_opened = thread.number
        if lane.instance and opened.side:
            lane.instance.sides.append(thread.number)
        elif lane.instance and thread.purpose != "judge":
            if replaced := lane.instance.threads.get(thread.purpose):
                del self.threads[replaced.number]
            lane.instance.threads[thread.purpose] = thread
