"""A scheduled start's window: a time by which the run must have stopped, note and all."""

import time

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_start
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal
from orchestrator.support.aio import StopCondition, when

_LONGEST_LEAD = 300.0  # seconds kept for the hand-off; less in a short window

# How much of the lead is left when...
CLOSING = 1.0  # the instance is told to end, and its scorings are cut
LAST_CALL = 0.3  # the note and the last scoring are cut, and code writes what is missing
LAST_REQUEST = 0.1  # the request for lessons is cut
SHUT = 0.05  # whatever is still going on is cancelled


def has_reached(state: RunState, stage: float) -> bool:
    window = state.window
    if window is None or window.until is None:
        return False
    lead = min(
        _LONGEST_LEAD,
        max((window.until - (window.not_before or window.time)).total_seconds(), 0) * 0.3,
    )
    return time.time() >= window.until.timestamp() - lead * stage


async def opens(journal: Journal) -> None:
    """Wait for the start. The wall clock decides, so a machine that sleeps meanwhile is on time."""
    window = journal.state.window
    start = window.not_before if window else None
    if start and (seconds := start.timestamp() - time.time()) > 0:
        journal.append(e.Waiting(describe_start(start), seconds))
        await when(lambda: time.time() >= start.timestamp())()


def reaches(state: RunState, stage: float) -> StopCondition:
    return when(lambda: has_reached(state, stage))
