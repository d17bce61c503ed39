"""The few ways in which the supervisor waits."""

import asyncio
import random
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")

StopCondition = Callable[[], Awaitable[object]]
"""Returns when it is time to give up. A callable, so that it can be waited on more than once."""

LONGEST_BACKOFF = 60.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class CutOff(Exception):
    """The deadline came before the work was done."""


def after(seconds: float) -> StopCondition:
    return lambda: asyncio.sleep(seconds)


def when(condition: Callable[[], bool]) -> StopCondition:
    async def wait() -> None:
        while not condition():
            await asyncio.sleep(0.1)

    return wait


async def never() -> None:
    await asyncio.Event().wait()


async def run_until(cutoff: StopCondition, work: Awaitable[T]) -> T:
    """The result of `work`; or, if the cutoff comes first, cancel the work and raise CutOff."""
    working = asyncio.ensure_future(work)
    waiting = asyncio.ensure_future(cutoff())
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
async def background(*chores: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run chores for as long as the block runs. The first error in any of them ends them all."""
    with _first_error():
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(chore) for chore in chores]
            yield
            for task in tasks:
                task.cancel()


async def gather(*works: Coroutine[Any, Any, None]) -> None:
    """Run all to their end. The first error in any of them ends them all."""
    with _first_error():
        async with asyncio.TaskGroup() as group:
            for work in works:
                group.create_task(work)


async def gather_two(first: Coroutine[Any, Any, T], second: Coroutine[Any, Any, U]) -> tuple[T, U]:
    """Like `gather`, with the results."""
    with _first_error():
        async with asyncio.TaskGroup() as group:
            one = group.create_task(first)
            other = group.create_task(second)
    return one.result(), other.result()


@contextmanager
def _first_error() -> Iterator[None]:
    try:
        yield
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


def run_interruptibly(work: Coroutine[Any, Any, T]) -> T:
    """Like asyncio.run; Ctrl-C, SIGTERM and SIGHUP cancel the work, once, so it ends in order."""

    async def main() -> T:
        task = asyncio.ensure_future(work)
        loop = asyncio.get_running_loop()
        for number in before:
            loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        try:
            return await task
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in _SIGNALS if is_main}
    if before.get(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
        del before[signal.SIGHUP]
    try:
        return asyncio.run(main())
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row. Jitter keeps parallel runs apart."""
    return min(2.0 ** min(failures - 1, 10), LONGEST_BACKOFF) * random.uniform(0.75, 1)
