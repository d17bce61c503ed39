"""Carries messages and any number of byte streams over one connection. Both ends run this."""

import os
import queue
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

_HEADER = struct.Struct("!BII")  # kind, stream, length
_MESSAGE, _DATA, _CREDIT, _END, _HEARTBEAT, _GOODBYE = range(6)
_PIECE = 1 << 17
_WINDOW = 16  # pieces of a stream that may be under way, so that a slow reader holds up no other
_LONGEST_FRAME = 1 << 28
_HEARTBEAT_SECONDS = 5


class Link:
    """Its threads call `on_message` and, once, `on_close`. Neither may block."""

    def __init__(
        self,
        source: int,
        sink: int,
        decode: Callable[[bytes], bytes],
        on_message: Callable[[bytes], None],
        on_close: Callable[[], None],
        patience: int,
    ) -> None:
        """It owns the two descriptors, and gives up after `patience` seconds of silence."""
        self.is_open = True
        self._source = source
        self._sink = sink
        self._decode = decode
        self._on_message = on_message
        self._on_close = on_close
        self._patience = patience
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._streams: dict[int, _Stream] = {}
        self._lock = threading.Lock()

    def start(self) -> None:
        for descriptor in (self._source, self._sink):
            os.set_blocking(descriptor, False)
        spawn(self._run)

    def send(self, message: bytes) -> None:
        self._send(_MESSAGE, 0, message)

    def open(self, number: int) -> socket.socket:
        """One end of a stream. Write to it only once the other side has opened the same number."""
        ours, theirs = socket.socketpair()
        stream = _Stream(ours, lambda kind, data: self._send(kind, number, data))
        with self._lock:
            self._streams = {n: x for n, x in self._streams.items() if not x.is_over}
            self._streams[number] = stream
            if not self.is_open:
                stream.end()
        return theirs

    def close(self) -> None:
        """The other side hangs up once it has received all that was sent."""
        self._send(_GOODBYE, 0, b"")

    def _send(self, kind: int, number: int, data: bytes) -> None:
        if self.is_open:
            self._outgoing.put(_HEADER.pack(kind, number, len(data)) + data)

    def _run(self) -> None:
        writer = spawn(self._write)
        try:
            with suppress(OSError):
                self._read()
        finally:
            with self._lock:
                self.is_open = False
                for stream in self._streams.values():
                    stream.end()
            self._outgoing.put(b"")
            self._on_close()
            writer.join()
            for descriptor in {self._source, self._sink}:
                os.close(descriptor)

    def _read(self) -> None:
        unread = bytearray()
        silent = 0  # counted, since a clock would jump when a laptop wakes
        while silent < self._patience:
            if not _is_ready(self._source, select.POLLIN):
                silent += 1
                continue
            silent = 0
            if not (data := os.read(self._source, 1 << 20)):
                return
            unread += self._decode(data)
            while len(unread) >= _HEADER.size:
                kind, number, length = _HEADER.unpack_from(unread)
                if kind >= _GOODBYE or length > _LONGEST_FRAME:
                    return
                if len(unread) < (end := _HEADER.size + length):
                    break
                payload = bytes(unread[_HEADER.size : end])
                del unread[:end]
                if kind == _MESSAGE:
                    self._on_message(payload)
                elif kind != _HEARTBEAT and (stream := self._streams.get(number)):
                    stream.receive(kind, payload)

    def _write(self) -> None:
        with suppress(OSError):  # the reader will notice too
            while self.is_open:
                try:
                    rest = memoryview(self._outgoing.get(timeout=_HEARTBEAT_SECONDS))
                except queue.Empty:
                    rest = memoryview(_HEADER.pack(_HEARTBEAT, 0, 0))
                while rest and self.is_open:
                    try:
                        rest = rest[os.write(self._sink, rest) :]
                    except BlockingIOError:
                        _is_ready(self._sink, select.POLLOUT)


class _Stream:
    """Copies between a socket and the link. When one end is closed, so is the other."""

    def __init__(self, end: socket.socket, send: Callable[[int, bytes], None]) -> None:
        self.is_over = False
        self._socket = end
        self._send = send
        self._credit = threading.Semaphore(_WINDOW)
        self._incoming: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        spawn(self._run)

    def receive(self, kind: int, data: bytes) -> None:
        if kind == _CREDIT:
            self._credit.release(_WINDOW // 2)
        else:
            self._incoming.put(data)  # which is empty at the end

    def end(self) -> None:
        self._incoming.put(b"")

    def _run(self) -> None:
        with self._socket:
            reader = spawn(self._read)
            written = 0
            while data := self._incoming.get():
                with suppress(OSError):  # with nobody to read it, it is dropped
                    self._socket.sendall(data)
                written += 1
                if written % (_WINDOW // 2) == 0:
                    self._send(_CREDIT, b"")
            self.is_over = True
            self._credit.release()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            reader.join()

    def _read(self) -> None:
        with suppress(OSError):
            while (
                self._credit.acquire() and not self.is_over and (data := self._socket.recv(_PIECE))
            ):
                self._send(_DATA, data)
        self._send(_END, b"")
        self.end()


def spawn(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _is_ready(descriptor: int, event: int) -> bool:
    """Waits for at most a second."""
    poll = select.poll()
    poll.register(descriptor, event)
    return bool(poll.poll(1000))
