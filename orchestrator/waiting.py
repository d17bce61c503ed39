"""The few ways in which the supervisor waits."""

import asyncio
import random
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

Signal = Callable[[], Awaitable[object]]
"""Returns when it is time to give up. A callable, so that it can be waited on more than once."""

LONGEST_BACKOFF = 60.0


class CutOff(Exception):
    """The signal came before the work was done."""


def after(seconds: float) -> Signal:
    return lambda: asyncio.sleep(seconds)


async def never() -> None:
    await asyncio.Event().wait()


async def unless(signal: Signal, work: Awaitable[T]) -> T:
    """The result of `work`; or, if the signal comes first, cancel the work and raise CutOff."""
    working, waiting = asyncio.ensure_future(work), asyncio.ensure_future(signal())
    try:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
        if working.cancel():
            await asyncio.wait([working])  # its cleanup comes before ours
    if working.cancelled():
        raise CutOff
    return working.result()


@asynccontextmanager
async def alongside(*chores: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run chores for as long as the block runs. The first error in any of them ends them all."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(chore) for chore in chores]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like asyncio.to_thread, but Ctrl-C does not have to wait for an image build to end."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def call() -> None:
        try:
            outcome.set_result(work(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row. Jitter keeps parallel runs apart."""
    return min(2.0 ** min(failures - 1, 10), LONGEST_BACKOFF) * random.uniform(0.75, 1)
