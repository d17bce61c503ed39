"""Says which signals could not be measured in an instance, so that silence is no all-clear."""

from collections.abc import Sequence

from orchestrator.signals import Step, Trajectory
from orchestrator.signals.measures import LEAST_THINKING, trimmed_mean
from orchestrator.support.text import one_line
from orchestrator.task.sections.signals import SignalName

_OF_EDITS: tuple[SignalName, ...] = ("flip_flop", "unverified")
_MOST_NAMED = 3


class Coverage:
    """Notes what each step of an instance gave the signals to work with."""

    def __init__(self) -> None:
        self._has_context = False
        self._understood = 0  # calls
        self._unknown = ""  # the latest tool that was not understood
        self._has_edits = False
        self._has_hidden_edit = False  # a change to a file that the call does not name
        self._may_have_written = False
        self._command = ""  # the latest
        self._reruns = 0  # of that command, in a row
        self._most_reruns = 0
        self._most_rerun = ""
        self._snapshot_files: dict[str, None] = {}
        self._snapshot_step = 0  # up to which the snapshots have been compared
        self._lacks_snapshot = False

    def add_step(self, step: Step) -> None:
        self._has_context |= step.context is not None
        for action in step.actions:
            self._understood += action.kind != "unknown"
            self._unknown = action.label if action.kind == "unknown" else self._unknown
            self._has_edits |= any(edit.path for edit in action.edits)
            self._has_hidden_edit |= not all(edit.path for edit in action.edits)
            self._may_have_written |= action.kind in ("run", "other", "unknown")
            if action.kind != "wait":
                is_rerun = action.label == self._command and not (action.edits or step.found_edits)
                self._reruns = self._reruns + 1 if is_rerun else 0
                self._command = action.label
            if self._reruns > self._most_reruns:
                self._most_reruns = self._reruns
                self._most_rerun = action.label

    def add_snapshot(self, step: int, files: Sequence[str] | None) -> None:
        """`files` changed without a call that names them. None: the snapshot is gone."""
        self._snapshot_step = step
        self._lacks_snapshot |= files is None
        self._snapshot_files |= dict.fromkeys(files or ())

    def gaps(self, trajectory: Trajectory, repeats: float) -> dict[SignalName, str]:
        """Why each signal says nothing. `repeats` is the threshold of `repetition`."""
        gaps = dict[SignalName, str]()
        if not self._has_context:
            gaps["context"] = "no token counts"
        if not any(trajectory.thinking.early):
            gaps["thinking_decay"] = "no thinking counts"
        elif not trajectory.thinking.is_full:
            gaps["thinking_decay"] = "too few steps"
        elif trimmed_mean(trajectory.thinking.early) < LEAST_THINKING:
            gaps["thinking_decay"] = "too little thinking at the start"
        if not trajectory.edit_sizes.is_full:
            gaps["shrinking_edits"] = "too few edits"
        if why := self._why_not_repetition(trajectory, repeats):
            gaps["repetition"] = why
        if why := self._why_not_edits(trajectory):
            gaps |= dict.fromkeys(_OF_EDITS, why)
        if not trajectory.attempts:
            gaps["plateau"] = "no scores"
        if not trajectory.length:
            gaps["idling"] = "too few steps"
        return gaps

    def _why_not_repetition(self, trajectory: Trajectory, repeats: float) -> str | None:
        if trajectory.length <= repeats:
            return "too few steps"
        if not self._understood:
            return self._unreadable
        if self._most_reruns >= repeats:
            times = self._most_reruns + 1
            return f"`{self._most_rerun}` ran {times} times in a row, with results that differ"
        return None

    def _why_not_edits(self, trajectory: Trajectory) -> str | None:
        if files := list(self._snapshot_files):
            named = ", ".join(one_line(file, 60) for file in files[:_MOST_NAMED])
            more = f" and {len(files) - _MOST_NAMED} more" if files[_MOST_NAMED:] else ""
            return f"commands changed {named}{more}, which shows only from snapshot to snapshot"
        if not self._understood:
            return self._unreadable
        if self._snapshot_step == trajectory.length and not self._lacks_snapshot:
            return None
        if self._has_hidden_edit or (self._may_have_written and not self._has_edits):
            return "its commands may have changed files in ways that the calls do not show"
        return None

    @property
    def _unreadable(self) -> str:
        if self._unknown:
            return f"its calls are of an unknown kind, such as `{self._unknown}`"
        return "no call or command with a result was found"
