"""Counts what goes wrong several times in a row in a lane, across instances.

The counts belong to the lane, and not to an instance, so that they mean the same in every strategy.
"""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator.journal import events as e
from orchestrator.messages import Reply

ReplyFault = Literal["cut_off", "refused", "invalid_replies"]

FEW_STEPS = 2  # no real piece of work is done in this many
STOPS_IN_A_SPELL = 2


def fault_of(reply: Reply) -> ReplyFault | None:
    """Why nothing can come of a reply, where the reply itself shows that."""
    if reply.stop == "length":
        return "cut_off"
    if reply.stop == "refusal":
        return "refused"
    if reply.stop == "pause" and reply.blocks:
        return None
    is_empty = not (reply.calls or reply.text.strip())
    return "invalid_replies" if is_empty or reply.stop == "invalid" else None


@dataclass
class Streaks:
    """An idle spell is the work up to every second time that the agent stops talking."""

    bad_replies: list[ReplyFault] = field(default_factory=list)
    crashes: int = 0  # of an external agent, each after few steps
    last_crash: str = ""
    unchanged_spells: int = 0  # with no file changed, or no command run
    short_spells: int = 0  # with few steps, and no measurement that moved
    tree: str | None = None  # the workspace when the last idle spell ended
    _stops: int = 0
    _steps_in_spell: int = 0
    _steps_since_crash: int = 0
    _has_acted: bool = False  # in this spell
    _has_moved: bool = False  # in this spell
    _has_unrun_calls: bool = False

    def for_branch(self, tree: str) -> "Streaks":
        """A fork does not give an agent that goes nowhere a fresh count."""
        return Streaks(
            [*self.bad_replies], self.crashes, self.last_crash, 0, self.short_spells, tree
        )

    def clear(self) -> None:
        self.bad_replies = []
        self.crashes = self.unchanged_spells = self.short_spells = 0

    def count_step(self, replied: e.Replied) -> None:
        self._steps_in_spell += 1
        self._steps_since_crash += 1
        reply = replied.reply
        fault = fault_of(reply)
        if replied.purpose == "delegate":  # of an external agent's, we may see only a part
            self.bad_replies = [*self.bad_replies, fault] if fault == "cut_off" else []
            return
        if self._has_unrun_calls:  # they named no tool, or had wrong arguments
            self.bad_replies.append("invalid_replies")
        self._has_unrun_calls = bool(reply.calls and not fault)
        if fault:
            self.bad_replies.append(fault)
        elif not reply.calls:
            self.bad_replies = []

    def count_action(self, event: e.CallStarted | e.Relayed) -> None:
        self._has_acted = True
        if self._has_unrun_calls and isinstance(event, e.CallStarted):
            self._has_unrun_calls = False
            self.bad_replies = []

    def count_progress(self) -> None:
        """A measurement has moved."""
        self._has_moved = True
        self.crashes = self.short_spells = 0

    def count_crash(self, how: str) -> None:
        self.crashes = self.crashes + 1 if self._steps_since_crash <= FEW_STEPS else 0
        self.last_crash = how
        self._steps_since_crash = 0

    def count_stop(self, tree: str) -> None:
        self._stops += 1
        if self._stops % STOPS_IN_A_SPELL:
            return
        # A job that writes a log changes the files, but is not the agent at work.
        is_unchanged = tree == self.tree or not self._has_acted
        is_short = self._steps_in_spell <= FEW_STEPS + STOPS_IN_A_SPELL and not self._has_moved
        self.unchanged_spells = self.unchanged_spells + 1 if is_unchanged else 0
        self.short_spells = self.short_spells + 1 if is_short else 0
        self.tree = tree
        self._steps_in_spell = 0
        self._has_acted = self._has_moved = False
