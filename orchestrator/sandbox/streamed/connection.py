"""The supervisor's end of the link to a sidecar."""

import errno
import itertools
import json
import os
import select
import socket
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from importlib import import_module
from inspect import getsource
from typing import Any, Concatenate, ParamSpec, TypeVar

from orchestrator.errors import InputError
from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.common.runtime import CONTROL, Pipes
from orchestrator.sandbox.streamed import messages, server
from orchestrator.sandbox.streamed.link import Link

P = ParamSpec("P")
T = TypeVar("T")

# Each comes after those that it imports.
SIDECAR_MODULES = (
    *(f"orchestrator.support.{x}" for x in ("files", "file_times", "patterns")),
    *(f"orchestrator.sandbox.common.{x}" for x in ("output", "control_folder")),
    *(f"orchestrator.sandbox.streamed.{x}" for x in ("link", "messages", "tree", "transfer")),
    server.__name__,
)
_NO_PYTHON = "no suitable python3"
_LOADER = f"""
import __future__, json, sys, types
if sys.version_info < (3, 9): sys.exit(print("{_NO_PYTHON}"))
for name, source in json.loads(sys.stdin.buffer.readline()):
    package, _, short = name.rpartition(".")
    module = sys.modules[name] = types.ModuleType(name)
    setattr(sys.modules.setdefault(package, types.ModuleType(package)), short, module)
    exec(compile(source, name, "exec", __future__.annotations.compiler_flag), vars(module))
module.main("{CONTROL}")
"""
_START = f'command -v python3 >/dev/null && exec python3 -IS -c "$0"; echo {_NO_PYTHON}'
SERVER_COMMAND = ("/bin/sh", "-c", _START, _LOADER)

SILENCE = 30  # seconds of it, and the link counts as lost
_LONGEST_START = 60  # seconds
_LOST = "The connection to the sandbox was lost."


class Connection:
    """Calls the methods of a `Sidecar` or of its `ControlFolder`, from any thread."""

    def __init__(self, pipes: Pipes) -> None:
        """`pipes` are those of SERVER_COMMAND. This blocks, and raises SandboxDown, InputError."""
        try:
            _load_server(pipes)
        except BaseException:
            pipes.close()
            raise
        self._numbers = itertools.count(1)
        self._awaited: dict[int, Future[Any]] = {}
        self._is_closing = False
        self._link = Link(
            pipes.source, pipes.sink, pipes.decode, self._on_answer, self._on_close, SILENCE
        )
        self._link.start()
        self.listed: dict[str, tuple[int, ...]] = {}  # the result of the sidecar's last scan

    @property
    def is_open(self) -> bool:
        return self._link.is_open and not self._is_closing

    def submit(
        self, method: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        """Tuples come back as lists. The errors are SandboxDown, and the method's OSError."""
        assert not kwargs
        number = next(self._numbers)
        answer = self._awaited[number] = Future()
        answer.set_running_or_notify_cancel()
        self._link.send(messages.encode([number, method.__qualname__, args]))
        if not self._link.is_open:
            self._on_close()
        return answer

    def call(
        self, method: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return self.submit(method, *args, **kwargs).result()

    def open_stream(self, other_end: Callable[[Any, int], None]) -> tuple[int, socket.socket]:
        """`other_end` is the method that opens it in the sidecar."""
        number = next(self._numbers)
        stream = self._link.open(number)
        try:
            self.call(other_end, number)
        except BaseException:
            stream.close()
            raise
        return number, stream

    def close(self) -> None:
        self._is_closing = True
        self._link.close()

    def _on_answer(self, message: bytes) -> None:
        number, result, failure = messages.decode(message)
        answer = self._awaited.pop(number)
        if failure is None:
            answer.set_result(result)
        elif failure[0] in errno.errorcode.values():
            answer.set_exception(
                OSError(getattr(errno, failure[0]), f"In the sandbox: {failure[1]}")
            )
        else:
            answer.set_exception(SandboxDown(failure[1]))

    def _on_close(self) -> None:
        for number in list(self._awaited):
            if answer := self._awaited.pop(number, None):
                answer.set_exception(SandboxDown(_LOST))


@cache
def _sources() -> bytes:
    return json.dumps([(x, getsource(import_module(x))) for x in SIDECAR_MODULES]).encode() + b"\n"


def _load_server(pipes: Pipes) -> None:
    unsent = memoryview(_sources())
    said = b""
    os.set_blocking(pipes.sink, False)
    while not said.endswith(server.GREETING):
        poll = select.poll()
        if unsent:
            poll.register(pipes.sink, select.POLLOUT)
        both = select.POLLOUT if unsent and pipes.sink == pipes.source else 0
        poll.register(pipes.source, select.POLLIN | both)
        if not (events := dict(poll.poll(_LONGEST_START * 1000))):
            raise SandboxDown("The sandbox's sidecar does not answer.")
        if events.get(pipes.source, 0) & ~select.POLLOUT:
            try:
                data = os.read(pipes.source, 4096)
            except OSError:
                data = b""
            said += pipes.decode(data)
            if not data:
                raise _why_not(said.decode(errors="replace").strip()[-500:])
        else:
            try:
                unsent = unsent[os.write(pipes.sink, unsent) :]
            except OSError:  # it has exited, and its output says why
                unsent = unsent[:0]


def _why_not(said: str) -> Exception:
    if _NO_PYTHON not in said:
        return SandboxDown(f"The sandbox's sidecar did not start. {said}".strip())
    return InputError(
        "This sandbox shares no folder with this machine, so its files are streamed. That needs "
        "python3 (3.9 or later) in the image itself, before `setup` runs. Choose a sandbox.image "
        "that has it, or install it in the Dockerfile of sandbox.build."
    )
