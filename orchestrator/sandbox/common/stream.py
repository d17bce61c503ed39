"""A byte stream over the pipes of a channel script."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.common.command import CommandFiles
from orchestrator.sandbox.common.runtime import Pipes
from orchestrator.support.text import printable


class PipeStream:
    """Implements `ByteStream`. It reads only when asked, so a process cannot fill our memory."""

    def __init__(self, pipes: Pipes, files: CommandFiles) -> None:
        self._pipes = pipes
        self._files = files
        self.errors = ""
        self._loop = asyncio.get_running_loop()
        os.set_blocking(pipes.source, False)

    async def read(self) -> bytes:
        source = self._pipes.source
        while True:
            await _ready(source, self._loop.add_reader, self._loop.remove_reader)
            try:
                data = os.read(source, 1 << 16)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            if not data:
                await self.read_errors()
            if not data or (data := self._pipes.decode(data)):
                return data

    async def write(self, data: bytes) -> None:
        try:
            await write_all(self._pipes.sink, data)
        except OSError:
            await self.read_errors()
            raise

    async def read_errors(self) -> None:
        with suppress(SandboxDown):
            head, cut, tail = await self._files.ends()
            text = (head + b"\n...\n" * bool(cut) + tail).decode(errors="replace")
            self.errors = printable(text).strip()

    def close(self) -> None:
        self._pipes.close()


async def write_all(sink: int, data: bytes) -> None:
    """Raises OSError."""
    loop = asyncio.get_running_loop()
    os.set_blocking(sink, False)
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(sink, rest) :]
        except BlockingIOError:
            await _ready(sink, loop.add_writer, loop.remove_writer)


async def _ready(
    descriptor: int, add: Callable[..., object], remove: Callable[[int], object]
) -> None:
    ready = asyncio.Event()
    add(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        remove(descriptor)
