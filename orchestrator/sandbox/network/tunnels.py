"""Many connections over one byte stream. The other end is sandboxes/relay.py.

A frame is a kind, a connection's number, a value and, for DATA, that many bytes. Each side sends at
most WINDOW bytes that the other has not acknowledged, so a slow connection holds up no other.
The agent can replace the relay, so every frame is checked and all that it can cost us is bounded.
"""

import asyncio
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import IntEnum

from orchestrator.sandbox.base import ByteStream
from orchestrator.support.aio import background

HEADER = struct.Struct("!BII")
CHUNK = 1 << 18
WINDOW = 1 << 21
_MOST_TUNNELS = 512  # the relay stops at 256, but hears of a tunnel's end before we forget it


class FrameKind(IntEnum):
    """The kinds of frame."""

    LISTENING = 0  # the value is the relay's first port
    OPEN = 1  # the value is the port that was called
    DATA = 2
    ACK = 3  # the value is a number of bytes that were passed on
    EOF = 4  # from the relay: the process has sent all that it will
    CLOSE = 5


SendFrame = Callable[[FrameKind, int, int, bytes], Awaitable[None]]


class Tunnel:
    """One connection that a process in the sandbox made to the relay."""

    def __init__(self, number: int, port: int, send: SendFrame) -> None:
        self.port = port
        self._number = number
        self._send = send
        self._unread = bytearray()
        self._passed_on = 0  # since the last ACK
        self._is_at_end = False
        self._room = WINDOW
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()

    async def read(self) -> bytes:
        """Empty once the process has sent all that it will."""
        while not (self._unread or self._is_at_end):
            self._readable.clear()
            await self._readable.wait()
        data = bytes(self._unread)
        self._unread.clear()
        self._passed_on += len(data)
        if self._passed_on >= WINDOW // 4:  # not each time, since every frame wakes the relay
            await self._send(FrameKind.ACK, self._number, self._passed_on, b"")
            self._passed_on = 0
        return data

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            chunk = data[start : start + CHUNK]
            while self._room < len(chunk):
                self._writable.clear()
                await self._writable.wait()
            self._room -= len(chunk)
            await self._send(FrameKind.DATA, self._number, len(chunk), chunk)

    async def join(self, server: socket.socket) -> None:
        """Copy both ways, until the server has sent all that it will. Raises OSError."""
        async with background(self._copy_to(server)):
            await self.copy_from(server)

    async def copy_from(self, source: socket.socket) -> None:
        """Until the socket's other end has sent all that it will. Raises OSError."""
        while data := await asyncio.get_running_loop().sock_recv(source, CHUNK):
            await self.write(data)

    async def _copy_to(self, sink: socket.socket) -> None:
        with suppress(OSError):  # a server that stops listening may still have an answer
            while data := await self.read():
                await asyncio.get_running_loop().sock_sendall(sink, data)
            sink.shutdown(socket.SHUT_WR)

    def receive(self, kind: int, value: int, data: bytes) -> None:
        """Raises ConnectionError if the relay has sent more than it may."""
        if kind == FrameKind.ACK:
            self._room += value
            self._writable.set()
            return
        self._unread += data
        self._is_at_end |= kind == FrameKind.EOF
        self._readable.set()
        if len(self._unread) > WINDOW:
            raise ConnectionError("the relay sent more than its window")


ServeTunnel = Callable[[Tunnel], Awaitable[None]]
"""The connection ends when this returns or raises OSError. It is cancelled if the process left."""


class Multiplexer:
    """Reads the frames of one relay process, and serves each connection in a task of its own."""

    def __init__(self, stream: ByteStream, serve: ServeTunnel) -> None:
        self._stream = stream
        self._serve = serve
        self._buffer = bytearray()
        self._writing = asyncio.Lock()
        self._writes: set[asyncio.Task[None]] = set()
        self._open: dict[int, tuple[Tunnel, asyncio.Task[None]]] = {}

    async def listening(self) -> int:
        """The relay's first port, once it listens. Raises ConnectionError."""
        kind, _, port = HEADER.unpack(await self._read(HEADER.size))
        if kind != FrameKind.LISTENING:
            raise ConnectionError("python3 printed something of its own")
        return int(port)

    async def serve(self) -> None:
        """Until the relay ends or breaks the protocol."""
        try:
            with suppress(ConnectionError):
                while True:
                    await self._take_frame()
        finally:
            tasks = [*self._writes, *(task for _, task in self._open.values())]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)  # they use the stream

    async def _take_frame(self) -> None:
        kind, number, value = HEADER.unpack(await self._read(HEADER.size))
        if kind > FrameKind.CLOSE or (kind == FrameKind.DATA and value > CHUNK):
            raise ConnectionError("the relay sent something that is not a frame")
        data = await self._read(value) if kind == FrameKind.DATA else b""
        if kind == FrameKind.OPEN:
            self._accept(number, value)
        elif number in self._open:  # or we have closed it, and the relay has yet to hear
            tunnel, task = self._open[number]
            if kind == FrameKind.CLOSE:
                task.cancel()
                await asyncio.wait([task])
            else:
                tunnel.receive(kind, value, data)

    def _accept(self, number: int, port: int) -> None:
        if number in self._open or len(self._open) >= _MOST_TUNNELS:
            raise ConnectionError("the relay opened a connection that it may not")
        tunnel = Tunnel(number, port, self._send)

        async def serve() -> None:
            with suppress(OSError):
                await self._serve(tunnel)
            await self._send(FrameKind.CLOSE, number, 0, b"")

        task = asyncio.create_task(serve())
        task.add_done_callback(lambda _: self._open.pop(number))
        self._open[number] = (tunnel, task)

    async def _read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            if not (data := await self._stream.read()):
                raise ConnectionError("the relay ended")
            self._buffer += data
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    async def _send(self, kind: FrameKind, number: int, value: int, data: bytes) -> None:
        async def write() -> None:
            with suppress(OSError):  # the end of its output says that the relay is gone
                await self._stream.write(HEADER.pack(kind, number, value) + data)

        # Half a frame would spoil every connection, so a write outlasts a cancelled sender.
        await self._writing.acquire()
        self._writes.add(task := asyncio.create_task(write()))
        task.add_done_callback(self._written)
        await asyncio.shield(task)

    def _written(self, task: asyncio.Task[None]) -> None:
        self._writes.discard(task)
        self._writing.release()
