"""Carries the MCP SDK's messages over a sandbox's byte stream, one JSON message a line."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import msgspec
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from orchestrator.journal.redaction import Redactor
from orchestrator.sandbox.base import ByteStream
from orchestrator.support.aio import background

# What a server may send after each message of ours. Beyond that it is flooding.
MOST_BYTES = 32 << 20
MOST_LINES = 20_000

_Streams = tuple[
    MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]
]


class LineTransport:
    """Stops reading from a server that floods, which the SDK sees as a closed connection."""

    def __init__(self, stream: ByteStream, redactor: Redactor) -> None:
        self._stream = stream
        self._redactor = redactor
        self._bytes = 0
        self._lines = 0
        self.is_closed = False

    @property
    def is_flooded(self) -> bool:
        return self._bytes > MOST_BYTES or self._lines > MOST_LINES

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[_Streams]:
        to_client, from_server = anyio.create_memory_object_stream[SessionMessage | Exception]()
        to_server, from_client = anyio.create_memory_object_stream[SessionMessage]()
        with to_client, from_server, to_server, from_client:
            async with background(self._receive(to_client), self._send(from_client)):
                yield from_server, to_server

    async def _receive(self, to_client: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        pending = bytearray()
        with to_client, suppress(anyio.BrokenResourceError):
            while not self.is_flooded and (data := await self._stream.read()):
                self._bytes += len(data)
                self._lines += data.count(b"\n")
                pending += data
                if b"\n" in data and not self.is_flooded:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        if message := _parse(line, self._redactor):
                            await to_client.send(message)
            self.is_closed = True

    async def _send(self, from_client: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for sent in from_client:
            if hasattr(sent.message, "method") and not self.is_closed:  # not an answer to it
                self._bytes = self._lines = 0
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
            with suppress(OSError):  # the end of its output says that it is gone
                await self._stream.write(f"{line}\n".encode())


def _parse(line: bytearray, redactor: Redactor) -> SessionMessage | None:
    """None for a banner or a log line, which many servers print among their messages."""
    try:
        text = line.decode(errors="replace")
        if redactor.secrets:  # here, before anything is cut or saved; and however it was escaped
            text = redactor.redact_json(msgspec.json.encode(msgspec.json.decode(text))).decode()
        return SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
