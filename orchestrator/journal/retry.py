"""Rides out an outage: waits with back-off, off the clock, and gives up resumably."""

import asyncio
import time
from contextlib import AsyncExitStack

from orchestrator.errors import Paused, PauseReason
from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from orchestrator.support.aio import backoff
from orchestrator.support.units import rough_duration


class OutageRetry:
    """Make one for each thing that is tried again and again."""

    def __init__(self, journal: Journal, lane: int) -> None:
        self._journal = journal
        self._lane = lane
        self._began = time.monotonic()
        self._failures = 0

    async def wait(self, reason: PauseReason, why: str, at_least: float | None = None) -> None:
        """Return when it is time for the next try, or raise Paused."""
        state = self._journal.state
        self._failures += 1
        left = state.task.patience - (time.monotonic() - self._began)
        if left <= (at_least or 0):
            asked = f" It asks for a wait of {rough_duration(at_least)}." if at_least else ""
            limit = rough_duration(state.task.patience)
            raise Paused(reason, f"{why}{asked} That is longer than `patience`, which is {limit}.")
        seconds = min(max(backoff(self._failures), at_least or 0), left)
        self._journal.append(e.Waiting(why, round(seconds, 1), lane=self._lane))
        # By the wall clock, so that a wait for a quota goes on while a laptop sleeps.
        until = time.time() + seconds
        async with AsyncExitStack() as stack:
            if reason == "sandbox_down":  # its jobs cannot be reached
                stack.enter_context(self._journal.clock(self._lane).paused())
            else:
                await stack.enter_async_context(self._journal.off_the_clock(self._lane))
            while time.time() < until:
                if state.stop_requested:
                    raise Paused(reason, why)
                await asyncio.sleep(min(0.2, until - time.time()))
