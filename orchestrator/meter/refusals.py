"""Tells a provider that refuses one conversation from one that will refuse them all."""

from collections import Counter, defaultdict

from orchestrator.journal.state.thread import Thread
from orchestrator.models.base import Refused, Rejected

_MOST_IN_A_ROW = 3


class RefusalTracker:
    """It knows only this process's requests, since a resume may have changed the settings."""

    def __init__(self) -> None:
        self.settings_work = False
        self._in_a_row: defaultdict[int, set[int]] = defaultdict(set)  # threads, by lane
        self._steps_since: Counter[int] = Counter()  # by lane

    def answered(self, thread: Thread) -> None:
        self.settings_work = True
        self._steps_since[thread.lane] += thread.purpose == "work"

    def classify(self, error: Rejected, thread: Thread) -> Rejected | Refused:
        """Refused, where a new conversation is likely to be taken."""
        if not (error.is_about_content and self.settings_work):
            return error
        if thread.purpose != "work":
            return Refused(error)
        in_a_row = self._in_a_row[thread.lane]
        if self._steps_since.pop(thread.lane, 0) > 1:
            in_a_row.clear()
        in_a_row.add(thread.number)
        if len(in_a_row) < _MOST_IN_A_ROW:
            return Refused(error)
        return Rejected(
            error.said,
            f"It refused {_MOST_IN_A_ROW} conversations in a row with hardly a step between, so "
            "another would not help. Check what the agent sends, and what its first step prints.",
        )
