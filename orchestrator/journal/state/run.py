"""What a journal's events add up to. The supervisor decides from this and from nothing else."""

import math
from typing import cast, get_args

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState, LaneState, Note, Spent
from orchestrator.journal.state.lessons import LessonsState
from orchestrator.journal.state.scores import Rescoring, ScoreState
from orchestrator.journal.state.thread import Thread
from orchestrator.task.schema import Task
from orchestrator.task.sections.budget import Budget
from orchestrator.task.sections.model import ModelSpec

ENDINGS = frozenset(get_args(e.Ending))


class RunState(ScoreState):
    """What the journal says of a whole run. `apply` brings it up to date with one event."""

    def __init__(self, created: e.RunCreated) -> None:
        super().__init__(Task.model_validate(created.task))
        self.created = created
        self.changes: list[e.TaskChanged] = []
        self._former_secrets: set[str] = set()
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
        self.checkpoint = 0.0  # the latest that was passed, as a share of the budget
        self.is_end_checked = False  # the last checkpoint was passed, and no work has followed
        self.lessons = LessonsState()
        self.done_checks: list[e.DoneChecked] = []
        self.done: e.DoneChecked | None = None  # the check that ends the run
        self.pinned: list[str] = []
        self.person_lines: tuple[str, ...] = ()
        self.requests_seen: set[str] = set()
        self.hosts: dict[tuple[str, e.HostOutcome], list[str]] = {}  # by sandbox and outcome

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
        attempts += self.former_bests
        taken = [self.snapshots.get(0), self.starting_snapshot, *(lane.snapshot for lane in lanes)]
        taken += [self.snapshots[attempt.snapshot] for attempt in attempts if attempt]
        if self.created.equal_terms and not self.is_end_checked:  # even if its lane has lost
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

    @property
    def best_has_baseline_files(self) -> bool:
        return bool(self.best and self.baseline and self.best.tree == self.baseline.tree)

    def lineage(self, number: int) -> list[int]:
        """A lane, and then the lanes whose files it has come from."""
        lanes = [number]
        while branch := self.lanes[lanes[-1]].branch:
            lanes.append(branch.parent)
        return lanes

    def goal_at(self, seq: int) -> str:
        later = (x.changes["goal"] for x in self.changes if x.seq > seq and "goal" in x.changes)
        return next((before for before, _ in later), self.task.goal)

    def rescorings_before(self, attempt: e.Scored) -> int:
        """Two scores can be compared only if this is the same for both."""
        return sum(x.seq < attempt.seq and "rescore" in x.effects for x in self.changes)

    def with_former_secrets(self, task: Task) -> Task:
        """For masking: a secret that the task no longer passes on may still be in a file."""
        names = self._former_secrets.union(task.sandbox.secrets, *self.task.secret_names.values())
        return task.but(sandbox=task.sandbox.but(secrets=tuple(names)))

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
            self._apply_to_checks(event)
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
                self._retry_failed_rescorings()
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

    def _apply_change(self, change: e.TaskChanged) -> None:
        self._former_secrets.update(*self.task.secret_names.values())
        self.task = Task.model_validate(change.task)
        self.changes.append(change)
        self.ended = None  # even a finished run has something left to do
        self._clear_streaks()
        if "goal" in change.changes:
            self.done = None
        if "rescore" in change.effects and self.attempts:
            self.rescoring = Rescoring(change)
        for lane in self.lanes.values():
            lane.needs_restart |= "restart" in change.effects and bool(lane.image)
            if "recheck" in change.effects:
                lane.checks_since = change.seq
            self._correct(lane, change.notice, change.fresh_notice)

    def _correct(self, lane: LaneState, notice: str, fresh_notice: str = "") -> None:
        """Tell a lane that what its conversation began with no longer holds."""
        instance = lane.instance
        goes_on = not self.task.reset.enabled or (instance and not instance.ended_by)
        if text := notice if goes_on else fresh_notice:
            lane.notices.append(text)
        if instance and notice:
            instance.corrections.append(notice)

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
            case e.InstanceStarted():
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

    def _apply_to_checks(self, event: e.Event) -> None:
        match event:
            case e.Scored():
                self._apply_score(event)
            case e.Rescored():
                self._finish_rescoring(event)
            case e.DoneChecked():
                self.done_checks.append(event)
                is_last_word = event.by == "reviewer" or not self.task.is_reviewed
                if event.passed and is_last_word and event.occasion != "strategy":
                    self.done = event
            case e.CheckpointPassed():
                self.checkpoint = event.share
                self.is_end_checked = event.share == 1
            case e.InstanceStarted() | e.InstanceContinued():
                self.is_end_checked = False

    def _apply_from_people(self, event: e.Event) -> None:
        match event:
            case e.TaskChanged():
                self._apply_change(event)
            case e.Steered():
                self.requests_seen.add(event.request)
                self.pinned += [event.text] if event.pinned else []
                notice = _steering_notice(event.text, event.pinned)
                for lane in self.lanes.values():
                    lane.notices.append(notice)
                    if event.pinned and lane.instance and lane.instance.corrections:
                        lane.instance.corrections.append(notice)  # it may undo one of them
            case e.Unpinned():
                self.requests_seen.add(event.request)
                self.pinned = [rule for rule in self.pinned if rule != event.text]
                unsent = _steering_notice(event.text, pinned=True)
                for lane in self.lanes.values():
                    lane.notices = [notice for notice in lane.notices if notice != unsent]
                    self._correct(lane, event.notice)
            case e.ShellOpened():  # a person may change as much as a call does
                self.requests_seen.add(event.request)
                self.lanes[event.lane].last_call = event.seq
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
                checks_since=leader.checks_since,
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


def _steering_notice(text: str, pinned: bool) -> str:
    return f"{'A new rule' if pinned else 'A message'} from the person running this task:\n\n{text}"
