"""Keeps a run's pages current while it runs, at small cost and no risk to the run."""

import asyncio
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Listener
from orchestrator.support.aio import in_thread

SHARE = 0.03  # of one core, for all the runs of a process together
FIRST_PAUSE = 2.0
LEAST_PAUSE = 10.0
LAST_WAIT = 30.0  # the most that a run's end is held up
IN_PROCESS_BYTES = 3_000_000
_TIMEOUT = 600

_one_at_a_time = threading.Lock()
_kept: set[RunFolder] = set()


@asynccontextmanager
async def kept_current(folder: RunFolder) -> AsyncIterator[Listener]:
    """A listener that has report.html and the index rewritten now and then, and once at the end.

    Leave the block after the run's lock is released. No failure to write a page is ever raised.
    """
    changed = asyncio.Event()
    heard = False

    def listen(event: e.Event, state: RunState) -> None:
        nonlocal heard
        heard = True
        if state.spent.steps:
            changed.set()

    _kept.add(folder)
    rewriting = asyncio.create_task(_rewrite_as_it_changes(folder, changed))
    try:
        yield listen
    finally:
        rewriting.cancel()
        _kept.discard(folder)
        if heard:
            with suppress(Exception):
                await asyncio.wait_for(in_thread(_rewrite, folder), LAST_WAIT)


async def _rewrite_as_it_changes(folder: RunFolder, changed: asyncio.Event) -> None:
    await changed.wait()
    await asyncio.sleep(FIRST_PAUSE * len(_kept))
    while True:
        await changed.wait()
        changed.clear()
        took = await in_thread(_rewrite, folder)
        await asyncio.sleep(max(LEAST_PAUSE, took * len(_kept) / SHARE))


def _rewrite(folder: RunFolder) -> float:
    """Returns the seconds it took. `orchestrate report` shows any error that is dropped here."""
    with _one_at_a_time:
        began = time.monotonic()
        with suppress(Exception):
            from orchestrator.report import write

            # A long journal is read by a child, which takes its memory with it and leaves us
            # the interpreter's lock. A short one takes less time than a child needs to start.
            if write.bytes_to_read(folder) <= IN_PROCESS_BYTES:
                write.publish(folder)
            else:
                # -P: the working folder may be a workspace, and nothing is to be imported from it.
                command = [sys.executable, "-P", "-m", __package__, str(folder.path)]
                subprocess.run(
                    command, input=b"", capture_output=True, timeout=_TIMEOUT, check=False
                )
        return time.monotonic() - began
