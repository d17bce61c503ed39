"""The tree of a run that forks: its rounds, and each lane as it stood when its round closed."""

from dataclasses import dataclass, field, replace

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState, Spent
from orchestrator.journal.state.run import RunState
from orchestrator.task.sections.checks import Score


@dataclass
class RoundLane:
    """A lane within its round. What the winner does afterwards is not counted here."""

    branch: e.Branch
    start: float | None  # the score of the files that it was given
    best: e.Scored | None = None  # which may be that one
    spent: Spent = field(default_factory=Spent)
    attempts: list[int] = field(default_factory=list)  # by their numbers in the run
    finished: e.EndedBy | None = None
    outcome: e.Judged | None = None
    answer: str = ""

    @property
    def value(self) -> float | None:
        return self.best.value if self.best else None

    @property
    def has_gained(self) -> bool:
        return self.best is not None and self.best.seq != self.branch.score


@dataclass
class Round:
    """One round of a fork: its lanes, and which of them won."""

    forked: e.Forked
    began: Spent  # by the whole run, until then
    entrants: dict[int, RoundLane]  # by lane
    advice: int | None  # the seq of the advisor's reply
    picked: e.Picked | None = None
    steps_after: int = 0  # which the winner took alone

    @property
    def winner(self) -> RoundLane | None:
        """None while the round is open, and if the lane that forked kept the lead."""
        return self.entrants.get(self.picked.lane) if self.picked else None


@dataclass(frozen=True)
class Strip:
    """The one scale on which every round shows its lanes' scores."""

    ends: tuple[float, float]  # the worst and the best

    def position(self, value: float) -> float:
        worst, best = (end / 2 for end in self.ends)  # halved, so that no distance overflows
        return round((value / 2 - worst) / (best - worst) * 100, 1) if best != worst else 50


class Forks:
    """Collects a run's fork rounds from its events."""

    def __init__(self) -> None:
        self.rounds: list[Round] = []
        self.steps_before = 0  # which the first lane took alone
        self._advisor: int | None = None  # its thread
        self._advice: int | None = None

    def apply(self, event: e.Event, state: RunState) -> None:
        match event:
            case e.ThreadOpened(why="advisor"):
                self._advisor = event.thread
            case e.Replied() if event.thread == self._advisor:
                self._advice = event.seq
            case e.Forked():
                self._open(event, state)
            case e.Picked():
                self.rounds[-1].picked = event
            case _ if state.round:
                self._follow(event, state)
            case e.Replied() if event.purpose in e.STEPS and self.rounds:
                self.rounds[-1].steps_after += 1
            case e.Replied() if event.purpose in e.STEPS:
                self.steps_before += 1

    def by_round(self, instances: list[InstanceState]) -> dict[int, list[InstanceState]]:
        """Under the round in which their lane was made. The first lane's is 0."""
        made = {lane: one.forked.round for one in self.rounds for lane in one.entrants}
        groups: dict[int, list[InstanceState]] = {}
        for instance in instances:
            groups.setdefault(made.get(instance.lane, 0), []).append(instance)
        return groups

    def strip(self, score: Score | None) -> Strip | None:
        lanes = (lane for one in self.rounds for lane in one.entrants.values())
        values = [lane.value for lane in lanes if lane.value is not None]
        if not (values and score):
            return None
        low = min(values)
        high = max(values)
        return Strip((high, low) if score.direction == "minimize" else (low, high))

    def _open(self, forked: e.Forked, state: RunState) -> None:
        entrants = {}
        for branch in forked.branches:
            given = state.lanes[branch.lane].best
            entrants[branch.lane] = RoundLane(branch, given.value if given else None, given)
        self.rounds.append(Round(forked, replace(state.spent), entrants, self._advice))
        self._advice = None

    def _follow(self, event: e.Event, state: RunState) -> None:
        if not (entrant := self.rounds[-1].entrants.get(event.lane)):
            return
        lane = state.lanes[event.lane]
        entrant.best = lane.best
        entrant.spent = replace(lane.spent)
        entrant.finished = lane.finished
        entrant.answer = lane.answer
        match event:
            case e.Scored(by="agent" | "supervisor"):
                entrant.attempts.append(len(state.attempts) - 1)
            case e.Judged(question="outcome"):
                entrant.outcome = event
