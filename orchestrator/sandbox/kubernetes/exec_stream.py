"""The connection to one program in a pod.

It reads raw frames, since the client's own reader is slow and keeps all output in memory.
"""

import json
import os
import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.common.runtime import Pipes
from orchestrator.support.text import one_line

T = TypeVar("T")

STDIN, STDOUT, STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255
CHUNK = 1 << 16
_ERRORS_KEPT = 1000  # bytes


class ExecStream:
    """One thread may read it while others write.

    Kubernetes can drop the end of the output of a program that exits. So a program with much to
    say must mark the end of that, and then wait for the end of its input.
    """

    def __init__(self, websocket: Any) -> None:
        self._websocket = websocket
        self._socket: socket.socket = websocket.sock
        self._socket.setblocking(False)
        self._in_use = threading.Lock()  # a TLS socket is not safe for two threads at once
        self._sending = threading.Lock()
        self._errors = b""
        self._status = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, data: bytes) -> None:
        """Raises OSError if the connection is gone."""
        for start in range(0, len(data), CHUNK):
            self._send(bytes([STDIN]) + data[start : start + CHUNK])

    def close_input(self) -> None:
        self._send(bytes([_CLOSE, STDIN]))

    def resize(self, size: os.terminal_size) -> None:
        shape = json.dumps({"Width": size.columns, "Height": size.lines})
        self._send(bytes([_RESIZE]) + shape.encode())

    def read(self) -> Iterator[tuple[int, bytes]]:
        """Pieces of STDOUT and STDERR, until the program or the connection ends."""
        from websocket import ABNF, WebSocketException

        channel = STDOUT
        with suppress(OSError, WebSocketException):
            while True:
                frame = self._when_ready(self._websocket.recv_frame, select.POLLIN)
                data = frame.data
                if frame.opcode == ABNF.OPCODE_CLOSE:
                    return
                if frame.opcode == ABNF.OPCODE_PING:
                    self._send(data, ABNF.OPCODE_PONG)
                if frame.opcode == ABNF.OPCODE_BINARY and data:
                    channel, data = data[0], data[1:]
                elif frame.opcode != ABNF.OPCODE_CONT:
                    continue
                if channel == _STATUS:
                    self._status += data
                elif channel == STDERR:
                    self._errors = (self._errors + data)[-_ERRORS_KEPT:]
                if data and channel in (STDOUT, STDERR):
                    yield channel, data

    def stdout(self) -> Iterator[bytes]:
        return (data for channel, data in self.read() if channel == STDOUT)

    def finish(self, doing: str, given: Iterable[bytes] = ()) -> str:
        """Give it the last of its input, and return its short output. Raises SandboxDown."""
        with self:
            with suppress(ConnectionError, ssl.SSLError):  # its status says why
                for chunk in given:
                    self.write(chunk)
                self.close_input()
            output = b""
            for data in self.stdout():
                output = (output + data)[:CHUNK]
        try:
            status = json.loads(self._status)
        except ValueError:
            status = {"message": "the connection was lost"}
        if status.get("status") != "Success":
            last_line = self._errors.decode(errors="replace").strip().rpartition("\n")[2]
            why = one_line(last_line or status.get("message", ""), 300)
            raise SandboxDown(f"The pod could not {doing}: {why}.")
        return output.decode(errors="replace")

    def pipes(self) -> Pipes:
        """Its input and output as a local socket. To close that closes the connection."""
        near, far = socket.socketpair()

        def send() -> None:
            with near, self, suppress(OSError):
                while data := near.recv(CHUNK):
                    self.write(data)

        def receive(sink: socket.socket) -> None:
            with sink, suppress(OSError):
                for data in self.stdout():
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=receive, args=[near.dup()], daemon=True).start()
        threading.Thread(target=send, daemon=True).start()
        descriptor = far.detach()
        return Pipes(descriptor, descriptor)

    def close(self) -> None:
        with self._in_use, self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # which wakes a thread that waits for it

    def _send(self, payload: bytes, opcode: int = 2) -> None:
        from websocket import ABNF

        unsent = memoryview(ABNF.create_frame(payload, opcode).format())
        with self._sending:
            while unsent:
                sent = self._when_ready(partial(self._socket.send, unsent), select.POLLOUT)
                unsent = unsent[sent:]

    def _when_ready(self, attempt: Callable[[], T], event: int) -> T:
        while True:
            with self._in_use:
                if (descriptor := self._socket.fileno()) < 0:
                    raise ConnectionAbortedError
                with suppress(BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                    return attempt()
            waiting = select.poll()
            waiting.register(descriptor, event)
            waiting.poll(1000)
