"""What the supervisor asks of an agent, whether built in or external."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from orchestrator.journal import events as e
from orchestrator.journal.state.thread import Thread
from orchestrator.messages import Reply
from orchestrator.support.aio import StopCondition


@dataclass(frozen=True)
class StepControl:
    """How the supervisor limits a step, and what it adds to the result."""

    cutoff: StopCondition  # stop the step, whatever it is doing
    footer: Callable[[], str] = str  # what to add to the step's last result
    # Returns when a command has had this many seconds. Scoring and `wait-for` extend them.
    time_out: Callable[[float], Awaitable[None]] = asyncio.sleep
    is_over: Callable[[], bool] = bool  # a trigger has fired, so no further request may be made


class Agent(Protocol):
    """Keeps its conversation in the journal, so a new object can take over after a crash."""

    @property
    def thread(self) -> Thread: ...

    def begin(self, system: str, opening: str) -> None:
        """Open a thread that knows nothing but these."""

    def tell(self, why: e.PromptKind, text: str) -> None:
        """Add a message to the thread. Calls that are still open are answered first, unrun."""

    async def step(self, control: StepControl) -> None:
        """Get one reply and run its calls; or run the calls that a crash left.

        Raises CutOff, and whatever Meter.request does.
        """

    async def answer(self, purpose: e.Purpose) -> Reply:
        """Get one reply, and run nothing."""

    async def aclose(self) -> None:
        """End whatever the agent itself has running. Its jobs stay."""
