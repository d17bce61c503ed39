"""What became of one planned run, read from its journal."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from orchestrator.comparison.plan.model import PlannedRun
from orchestrator.comparison.results.endings import LabelledEnding, labelled
from orchestrator.comparison.results.period.ages import AgedStep, AgeRecorder
from orchestrator.comparison.stats.contrasts import Measure
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.run import ENDINGS, RunState
from orchestrator.journal.status import status_of
from orchestrator.supervisor.limits.usage import budget_usage
from orchestrator.task.schema import Task

# A run that stops for one of these could be resumed, but in a comparison it is over. Only a shared
# start has a window, whose budget ends it as a night's would.
FINAL_STOPS = (*e.LOOPS, "night_budget")

_BY_A_PERSON = (e.Steered, e.ShellOpened, e.NoteEdited, e.TaskChanged)


class Gain(NamedTuple):
    """A run's best so far, and what had been spent when it was reached."""

    value: float | None
    share: float = 0  # of whichever limit of the budget was nearest
    cost: float = 0
    seconds: float = 0
    output_tokens: int = 0
    steps: int = 0
    attempts: int = 0
    tokens: int = 0


@dataclass
class RunOutcome:
    """`counted` says that the run came to an end of its own. No other run enters a statistic."""

    state: e.State | Literal["pending"] = "pending"
    reason: e.Reason | None = None
    message: str | None = None
    counted: bool = False
    damaged: bool = False  # its journal is, which only a person can mend
    best: float | None = None  # confirmed, where the task asks for that
    best_seen: float | None = None
    best_of_all: float | None = None  # with the scorings at resets and forks, which do not count
    is_noisy: bool = False  # the same files got different scores
    found_at_reset: bool = False  # by a check that a run with no resets would not have had
    baseline: float | None = None
    success: bool | None = None  # for a task with no score
    passed_done: bool = False  # its command, at any check: no run can start from such files
    cost: float | None = None
    tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None
    steps: int | None = None
    attempts: int | None = None  # the scorings that the agent asked for
    share: float = 0  # as in a Gain, at its end
    resets: int | None = None
    forked: bool = False
    compactions: int | None = None
    summarised_for_budget: bool = False  # with resets off, so that the rest of it could be used
    touched: bool = False  # by a person
    changed_task: Task | None = None  # by `resume --set`
    model: str | None = None
    image: str | None = None
    gpu: str | None = None
    version: str | None = None
    gains: list[Gain] = field(default_factory=list)
    own_gains: list[Gain] = field(default_factory=list)  # by the checks that the agent asked for
    aged_steps: list[AgedStep] = field(default_factory=list)
    labels: list[LabelledEnding] = field(default_factory=list)

    @property
    def value(self) -> float | None:
        return self.best if self.success is None else float(self.success)

    @property
    def never_began(self) -> bool:
        """There is nothing to resume, and nothing was spent."""
        return self.state == "pending" or self.reason == "bad_input"

    @property
    def ran_out_of_budget(self) -> bool:
        return str(self.reason).startswith("budget_")

    @property
    def could_afford_no_step(self) -> bool:
        return self.counted and self.steps == 0 and "budget" in str(self.reason)

    @property
    def finished_the_task(self) -> bool:
        has_finished = self.state == "finished" and "budget" not in str(self.reason)
        return has_finished or (self.counted and self.passed_done)

    @property
    def is_dud(self) -> bool:
        """Of a run with a score: it has no valid one, or none but the one that it started with."""
        return self.best is None or self.best_seen == self.baseline

    def value_at(self, axis: str, amount: float) -> float | None:
        """The best so far when `amount` of a field of Gain had been spent."""
        return [gain.value for gain in self.gains if getattr(gain, axis) <= amount][-1]


Outcomes = Mapping[PlannedRun, RunOutcome]


def measure_of(task: Task) -> Measure:
    return task.score.direction if task.score else "success"


def is_judged_by_reviewer(task: Task) -> bool:
    """An acceptance command comes first, since only some arms may have a reviewer."""
    return not (task.score or (task.done and task.done.command))


def read_outcome(folder: RunFolder) -> RunOutcome:
    if not folder.journal.exists():
        return RunOutcome()
    try:
        return _read(folder)
    except InputError as error:
        return RunOutcome("failed", "error", str(error), damaged=True)


def _read(folder: RunFolder) -> RunOutcome:
    supervised = folder.is_locked()
    reader = JournalReader(folder.journal)
    gains = list[Gain]()
    own_gains = list[Gain]()
    ages = AgeRecorder()
    output = 0
    touched = False
    versions = set[str]()
    labels = []
    changed_task = None
    found_at_reset = False
    for event in reader.events():
        state = reader.state
        if isinstance(event, e.Judged) and (label := labelled(event, state)):
            labels.append(label)
        output += event.usage.output if isinstance(event, e.Charged) else 0
        touched |= isinstance(event, _BY_A_PERSON)
        touched |= isinstance(event, e.Triggered) and event.by in ("reset", "stop")
        if isinstance(event, e.TaskChanged):
            changed_task = state.task
        if isinstance(event, e.RunCreated | e.SupervisorStarted):
            versions.add(event.version)
        if not gains or _best_so_far(state) != gains[-1].value:
            gains.append(_gain(state, output))
            found_at_reset = _is_check_at_reset(event, state) and not state.created.equal_terms
        if not own_gains:
            own_gains.append(gains[0])
        elif (own := _own_gain(event, state, own_gains[-1].value)) is not None:
            own_gains.append(_gain(state, output)._replace(value=own))
        ages.add(event, state)
        if _is_over(state):
            break  # what a person makes of the run afterwards is no part of the comparison
    state = reader.state
    status = status_of(folder, state, supervised)
    task = state.task
    spent = state.spent
    owed = sum(request.cost or 0 for request in state.in_flight.values())
    gpus = task.sandbox.gpus
    return RunOutcome(
        state=status.state,
        reason=status.reason,
        message=status.message,
        counted=_is_over(state),
        best=status.confirmed if task.score and task.score.confirm else status.best,
        best_seen=status.best,
        best_of_all=state.best_of_all.value if state.best_of_all else None,
        is_noisy=_is_noisy(state),
        found_at_reset=found_at_reset,
        baseline=status.baseline,
        success=None if task.score else _has_succeeded(state),
        passed_done=any(check.passed and check.by == "command" for check in state.done_checks),
        cost=None if spent.cost is None else round(spent.cost + owed, 8),
        tokens=spent.tokens,
        output_tokens=output,
        seconds=status.spent.seconds,
        steps=spent.steps,
        attempts=spent.attempts,
        share=_gain(state, output).share,
        resets=state.resets,
        forked=bool(state.rounds),
        compactions=sum(instance.compactions for instance in state.instances),
        summarised_for_budget=any(instance.budget_summaries for instance in state.instances),
        touched=touched,
        changed_task=changed_task,
        model=task.model.name,
        image=state.setup.image if state.setup else None,
        gpu=",".join(gpus) if isinstance(gpus, tuple) else None,
        version=" ".join(sorted(versions)),
        gains=gains,
        own_gains=own_gains,
        aged_steps=ages.steps,
        labels=labels,
    )


def _is_over(state: RunState) -> bool:
    """Going nowhere is the agent's own doing, so it is a result like any other."""
    ended = state.ended
    return bool(ended and (ended.state == "finished" or ended.reason in FINAL_STOPS))


def _is_check_at_reset(event: e.Event, state: RunState) -> bool:
    instance = state.lanes[event.lane].instance
    is_asked_for = isinstance(event, e.Scored) and event.by == "agent"
    return bool(instance and instance.ended_by not in (None, *ENDINGS) and not is_asked_for)


def _best_so_far(state: RunState) -> float | None:
    if state.task.score:
        return state.best.value if state.best else None
    return float(_has_succeeded(state))


def _has_succeeded(state: RunState) -> bool:
    judge = "reviewer" if is_judged_by_reviewer(state.task) else "command"
    counted = (check for check in state.done_checks if check.occasion != "strategy")
    return any(check.passed and check.by == judge for check in counted)


def _own_gain(event: e.Event, state: RunState, before: float | None) -> float | None:
    """The new best, if this event is one and is neither a checkpoint nor made for the strategy."""
    if not isinstance(event, e.Scored | e.DoneChecked) or event.occasion:
        return None
    score = state.task.score
    if score is None:
        return 1.0 if _has_succeeded(state) and not before else None
    if not isinstance(event, e.Scored) or event.value is None or event is not state.attempts[-1]:
        return None
    return event.value if before is None or score.is_new_best(event.value, before) else None


def _is_noisy(state: RunState) -> bool:
    values = defaultdict[str, set[float]](set)
    for attempt in state.attempts:
        values[attempt.tree].update(attempt.values)
    return any(len(found) > 1 for found in values.values())


def _gain(state: RunState, output: int) -> Gain:
    if not state.instances:
        return Gain(_best_so_far(state))
    share = max(usage.share for usage in budget_usage(state))
    spent = state.spent
    return Gain(
        _best_so_far(state),
        share,
        cost=spent.cost or 0,
        seconds=spent.seconds,
        output_tokens=output,
        steps=spent.steps,
        attempts=spent.attempts,
        tokens=spent.tokens,
    )
