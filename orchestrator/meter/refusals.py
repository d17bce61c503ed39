"""Tells a provider that refuses one conversation from one that will refuse them all."""

from orchestrator.journal import events as e
from orchestrator.journal.threads import Thread
from orchestrator.models.base import Overflow, Rejected

_MOST_FALSE_STARTS = 3


class Refusals:
    """It knows only this process's requests, since a resume may have changed the settings."""

    def __init__(self) -> None:
        self._has_worked = False
        self._false_starts: set[int] = set()  # threads of work that got no second reply

    def answered(self, thread: Thread) -> None:
        self._has_worked = True
        if thread.purpose == "work" and thread.replies:
            self._false_starts.clear()

    def judge(self, error: Rejected, thread: Thread, purpose: e.Purpose) -> Rejected | Overflow:
        """Overflow, where a new conversation is likely to be taken."""
        if not error.is_about_content:
            return error
        if purpose == "note":  # there are other ways to one, and the conversation ends either way
            return Overflow(error.said)
        if not self._has_worked:
            doubt = "If they are right, it refuses this conversation: `reset` the run first."
            return Rejected(str(error), doubt) if thread.replies else error
        if purpose == "work" and thread.replies <= 1:
            self._false_starts.add(thread.number)
        if len(self._false_starts) < _MOST_FALSE_STARTS:
            return Overflow(error.said)
        return Rejected(
            error.said,
            f"It refused {_MOST_FALSE_STARTS} conversations in a row by their second request, so "
            "another would not help. Check what the agent sends, and what its first step prints.",
        )
