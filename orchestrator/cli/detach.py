"""`--detach`: a command goes on in the background, and the terminal waits only for its start.

The command forks. The child does what the command always does, in a session of its own, and soon
sends its output to a log. The parent shows that log until the start is known to be good. If the
child ends first, the parent exits with its code, so bad input looks as it does without --detach.
"""

import json
import os
import shlex
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from orchestrator.cli.ui.console import complain, say, table

_POLL = 0.05


@dataclass(frozen=True)
class _Report:
    """What the child tells the parent as it leaves the terminal."""

    name: str
    log: str
    folder: str | None


class Background:
    """The child's side. It writes to the terminal until `leave_terminal` is called."""

    def __init__(self, parent: socket.socket) -> None:
        self._parent = parent

    def leave_terminal(self, name: str, log: Path, folder: Path | None = None) -> None:
        """With the `folder` of a run or a comparison, the parent waits until it has started."""
        with log.open("ab") as file:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())
        report = json.dumps(asdict(_Report(name, str(log), str(folder) if folder else None)))
        # The log goes over open, since a start that fails may delete it. The parent may be gone.
        with log.open("rb") as file, self._parent, suppress(OSError):
            file.seek(0, os.SEEK_END)
            socket.send_fds(self._parent, [report.encode()], [file.fileno()])


def fork_to_background() -> Background:
    """Returns only in the child. Call it before anything starts a thread."""
    began = datetime.now(UTC)
    source, sink = socket.socketpair()
    if child := os.fork():
        sink.close()
        _wait_for_start(child, source, began)
    source.close()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.setsid()
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return Background(sink)


def _wait_for_start(child: int, source: socket.socket, began: datetime) -> NoReturn:
    is_interrupted = False

    def pass_on(number: int, frame: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        os.kill(child, number)

    signal.signal(signal.SIGINT, pass_on)
    sent, logs, *_ = socket.recv_fds(source, 1 << 16, 1)
    if not sent:
        _exit_with(os.waitpid(child, 0)[1])
    report = _Report(**json.loads(sent))
    has_started = _start_check(report, began)
    with open(logs[0], "rb") as log:
        while True:
            has_ended, status = os.waitpid(child, os.WNOHANG)
            _show(log.read())
            if not is_interrupted and has_started():
                say(_farewell(report, child))
                sys.exit(0)
            if has_ended:
                _exit_with(status)
            time.sleep(_POLL)


def _start_check(report: _Report, began: datetime) -> Callable[[], bool]:
    if report.folder is None:
        return lambda: True
    from orchestrator.runner.start_watch import StartWatch

    return StartWatch(Path(report.folder), began).has_started


def _show(output: bytes) -> None:
    if output:
        complain(output.decode(errors="replace").removesuffix("\n"))


def _exit_with(status: int) -> NoReturn:
    code = os.waitstatus_to_exitcode(status)
    sys.exit(code if code >= 0 else 128 - code)


def _farewell(report: _Report, child: int) -> str:
    from orchestrator.cli.ui.summary import short

    rows = [("output", short(Path(report.log)))]
    if report.folder is None:
        rows.append(("to end it", f"kill {child}"))
    else:
        folder = shlex.quote(short(Path(report.folder)))
        rows.append(("to follow", f"orchestrate watch {folder}"))
        rows.append(("to pause", f"orchestrate pause {folder}"))
    return f"{report.name} goes on in the background, as process {child}.\n{table(rows)}"
