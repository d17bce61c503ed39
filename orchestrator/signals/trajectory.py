"""Folds an instance's events into steps. Its size does not grow with the instance's length."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from orchestrator.journal import events as e
from orchestrator.messages import Result, Thinking
from orchestrator.signals.parse.calls import fingerprint, of_call
from orchestrator.signals.parse.edits import Change, Rewrite
from orchestrator.signals.parse.fenced_commands import written_command
from orchestrator.signals.parse.shell import Intent, of_command
from orchestrator.signals.steps import Action, Edit, Step
from orchestrator.support.text import one_line
from orchestrator.task.sections.checks import Score

WINDOW = 40  # steps
_MOST_PER_STEP = 16  # calls, and edits in a call
_MOST_FILES = 64
_LABEL = 60
_CHARACTERS_PER_TOKEN = 4
_PROSE = (".md", ".rst", ".txt", ".log", ".tsv")  # nothing could be run to check these


class Trend:
    """The first values of a series, and as many of the latest, each with its step."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.early: list[int] = []
        self.late: deque[int] = deque(maxlen=size)
        self.late_steps: deque[int] = deque(maxlen=size)

    def add(self, step: int, value: int) -> None:
        if len(self.early) < self._size:
            self.early.append(value)
        else:
            self.late.append(value)
            self.late_steps.append(step)

    @property
    def is_full(self) -> bool:
        return len(self.late) == self._size


@dataclass
class Streak:
    """How often something has happened since it was last interrupted."""

    count: int = 0
    first_step: int = 0
    last_step: int = 0

    def add(self, step: int) -> None:
        self.count += 1
        self.first_step = self.first_step or step
        self.last_step = step


class Trajectory:
    """`best` is the best score at the instance's start. With no `score`, attempts only verify."""

    def __init__(self, best: float | None = None, score: Score | None = None) -> None:
        self.best = best
        self.score = score
        self.steps: deque[Step] = deque(maxlen=WINDOW)
        self.thinking = Trend(20)  # without the steps that only poll
        self.thinking_is_estimated = False
        self.edit_sizes = Trend(8)
        self.attempts = 0
        self.last_gain = 0  # its step
        self.fruitless = Streak()  # attempts
        self.unchecked = Streak()  # steps
        self._thread: int | None = None
        self._pending: dict[str, Intent] = {}
        self._has_job = self._was_asked = False
        self._has_tools = False
        self._written: str | None = None  # the command in the latest reply's text
        self._last_edit: dict[str, int | None] = {}  # by path, its `after`
        self._last_rewrite: dict[str, frozenset[int]] = {}  # by path, its lines

    @property
    def length(self) -> int:
        return self.steps[-1].number if self.steps else 0

    def add(self, event: e.Event) -> None:
        """Takes any event of the instance, and ignores those that are not about its work."""
        match event:
            case e.Replied(purpose="work"):
                self._begin_step(event)
            case e.CallAnswered() if event.thread == self._thread:
                if intent := self._pending.pop(event.result.call, None):
                    self._act(intent, event.result)
            case e.Prompted(why="agent") if self._written and event.thread == self._thread:
                self._run_written(self._written, event.text)
            case e.Scored(by="agent" | "supervisor"):
                self._score(event)
            case e.Rescored():
                self.best = None  # it was measured under other settings
            case e.Steered():
                self._was_asked = True

    def add_found_edits(self, edits: Sequence[Edit]) -> None:
        """Changes that no call named, which a snapshot at the latest step has shown."""
        step = self.steps.pop()
        found = (*step.found_edits, *edits)[:_MOST_PER_STEP]
        self.steps.append(replace(step, found_edits=found))
        if lines := sum(edit.lines or 0 for edit in edits):
            self.edit_sizes.add(step.number, lines)

    def _run_written(self, command: str, answer: str) -> None:
        """The agent's own program has answered the reply, so the command in it was run."""
        self._written = None
        intent = of_command(command)
        self._tell_waiting_from_reading(intent)
        self.steps.append(replace(self.steps.pop(), idle=False, waiting=intent.kind == "wait"))
        self._act(intent, Result("", answer))

    def _tell_waiting_from_reading(self, intent: Intent) -> None:
        self._has_job |= intent.starts_job or intent.kind == "wait"
        if intent.kind == "read_log":
            intent.kind = "wait" if self._has_job else "read"

    def _begin_step(self, event: e.Replied) -> None:
        calls = event.reply.calls
        number = self.length + 1
        self._thread = event.thread
        self._pending = {call.id: of_call(call) for call in calls[:_MOST_PER_STEP]}
        for intent in self._pending.values():
            self._tell_waiting_from_reading(intent)
        # From an agent that calls tools, a fenced block is only an example.
        self._has_tools |= bool(calls)
        self._written = None if self._has_tools else written_command(event.reply.text)
        waiting = bool(calls) and all(intent.kind == "wait" for intent in self._pending.values())
        silent = not calls and event.reply.stop != "pause"
        idle = silent and not self._was_asked
        self._was_asked &= not silent
        thinking = self._thinking(event)
        if thinking is not None and not waiting:
            self.thinking.add(number, thinking)
        self.steps.append(Step(number, event.usage.context or None, thinking, idle, waiting))

    def _thinking(self, event: e.Replied) -> int | None:
        if event.usage.thinking is not None:
            return event.usage.thinking
        texts = [block.text for block in event.reply.blocks if isinstance(block, Thinking)]
        if not all(texts):  # it thought, and how much is hidden
            return None
        self.thinking_is_estimated |= bool(texts)
        return sum(map(len, texts)) // _CHARACTERS_PER_TOKEN

    def _act(self, intent: Intent, result: Result) -> None:
        step = self.steps.pop()
        # Where a command edits and then runs something, it is the run that failed.
        changes = intent.changes if intent.kind == "run" or not result.failed else []
        if intent.reverts:
            self._last_edit.clear()
        edits = tuple(filter(None, map(self._resolve, changes[:_MOST_PER_STEP])))
        outcome = hash((intent.key, fingerprint(result.text)))
        action = Action(intent.kind, one_line(intent.label[: 2 * _LABEL], _LABEL), outcome, edits)
        repeats = step.repeats
        if action.kind != "wait" and (repeats or all(a.kind == "wait" for a in step.actions)):
            repeats = self._last_seen(outcome)
        self.steps.append(replace(step, actions=(*step.actions, action), repeats=repeats))

        if lines := sum(edit.lines or 0 for edit in edits):
            self.edit_sizes.add(step.number, lines)
        if action.kind == "run":
            self.unchecked = Streak()
        elif self.unchecked.last_step != step.number and not all(
            edit.path.endswith(_PROSE) for edit in edits
        ):
            self.unchecked.add(step.number)

    def _last_seen(self, outcome: int) -> int | None:
        steps = reversed(self.steps)
        return next((s.number for s in steps for a in s.actions if a.outcome == outcome), None)

    def _resolve(self, change: Change) -> Edit | None:
        """The change in the light of the file's earlier ones. None if it changes nothing."""
        path = change.path
        if isinstance(change, Rewrite):
            old = self._last_rewrite.pop(path, None)
            new = change.lines
            self._last_rewrite[path] = new
            # A new file's size says nothing about how bold the agent's changes are.
            lines = None if old is None else max(len(old), len(new)) - len(old & new) or 1
            change = Edit(path, after=change.content, lines=lines)
        previous = self._last_edit.pop(path, None)
        self._last_edit[path] = change.after
        for files in (self._last_edit, self._last_rewrite):
            if len(files) > _MOST_FILES:
                del files[next(iter(files))]
        edit = change if change.before is not None else replace(change, before=previous)
        return None if edit.after is not None and edit.before == edit.after else edit

    def _score(self, attempt: e.Scored) -> None:
        self.unchecked = Streak()
        if self.score is None:
            return
        self.attempts += attempt.by == "agent"
        value = attempt.value
        if value is not None and (self.best is None or self.score.is_new_best(value, self.best)):
            self.best = value
            self.last_gain = self.length
            self.fruitless = Streak()
        elif attempt.by == "agent":
            self.fruitless.add(self.length)
