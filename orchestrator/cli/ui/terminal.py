"""Joins this process's input and output to a process in a sandbox, as ssh does."""

import asyncio
import os
import signal
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from orchestrator.sandbox.base import InteractiveProcess, Sandbox
from orchestrator.support.aio import in_thread


async def interact(sandbox: Sandbox, command: str) -> int:
    """Run `command`, or a shell if it is empty, and return its exit code.

    What it prints is passed on as it is, escapes included, since a person asked for it.
    """
    size = os.get_terminal_size() if os.isatty(0) and os.isatty(1) else None
    with ExitStack() as stack:
        process = stack.enter_context(closing(await sandbox.attach(command, size)))
        if size:
            stack.enter_context(_raw_terminal(process))
        threading.Thread(target=_pass_input, args=[process], daemon=True).start()
        return await in_thread(_pass_output, process)


@contextmanager
def _raw_terminal(process: InteractiveProcess) -> Iterator[None]:
    """Every key goes to the sandbox, Ctrl-C included, and so does a change of size."""
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGWINCH, lambda: process.resize(os.get_terminal_size()))
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)  # which keeps what was typed ahead
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        with suppress(termios.error):  # the terminal has been closed
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _pass_input(process: InteractiveProcess) -> None:
    with suppress(OSError, ValueError):  # it has stopped reading, or has been closed
        process.feed(_typed())


def _typed() -> Iterator[bytes]:
    with suppress(OSError):  # under nohup, input cannot be read
        while chunk := os.read(0, 1 << 16):
            yield chunk


def _pass_output(process: InteractiveProcess) -> int:
    try:
        for stream, data in process.output():
            while data:
                data = data[os.write(stream, data) :]
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    return process.exit_code()
