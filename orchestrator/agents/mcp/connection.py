"""One run of one MCP server, from its start to its end."""

import asyncio
import logging
import shlex
from collections.abc import Awaitable, Callable
from typing import Any, Literal, Self, TypeVar

import mcp
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from orchestrator.agents.mcp.transport import LineTransport
from orchestrator.errors import OrchestrateError
from orchestrator.sandbox.base import ByteStream, Sandbox
from orchestrator.task.sections.mcp import McpServer

T = TypeVar("T")
Fault = Literal["hung", "died", "flooded", "refused"]

# The SDK logs what a server does wrong, and with no handler that would reach the terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class McpFailure(Exception):
    """A server gave no usable answer. Unless it only `refused`, its connection is useless."""

    def __init__(self, fault: Fault, said: str) -> None:
        super().__init__(fault)
        self.fault = fault
        self.said = said  # its error message, or its standard error


class McpConnection:
    """The SDK's client must be entered and left in one task, so a task of its own holds it."""

    def __init__(self, sandbox: Sandbox, server: McpServer, mode: str) -> None:
        self.tools: list[types.Tool] = []
        self._redactor = sandbox.redactor
        self._transport: LineTransport | None = None
        self._client: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._read_errors: Callable[[], str] = str
        self._holder = asyncio.create_task(self._hold(sandbox, server, mode))

    @classmethod
    async def start(cls, sandbox: Sandbox, server: McpServer, timeout: float) -> Self:
        """Raises McpFailure, and what Sandbox.run does."""
        await sandbox.ready()
        try:
            # Some older servers crash on the newest protocol's first request, so it comes second.
            return await cls(sandbox, server, "legacy")._started(timeout)
        except McpFailure as failure:
            if failure.fault != "refused":
                raise
        return await cls(sandbox, server, "auto")._started(timeout)

    @property
    def is_open(self) -> bool:
        return not (self._holder.done() or (self._transport and self._transport.is_closed))

    async def call(
        self, name: str, arguments: dict[str, Any], timeout: float
    ) -> types.CallToolResult:
        """Raises McpFailure."""
        return await self._answer(self._client.result().call_tool(name, arguments), timeout)

    async def close(self) -> None:
        self._holder.cancel()
        await asyncio.gather(self._holder, return_exceptions=True)

    async def _started(self, timeout: float) -> Self:
        try:
            await self._answer(self._client, timeout)
        except BaseException:
            await self.close()
            raise
        return self

    async def _hold(self, sandbox: Sandbox, server: McpServer, mode: str) -> None:
        try:
            async with sandbox.stream(f"exec {shlex.join(server.argv)}", server.env) as stream:
                await self._serve(stream, mode)
        except Exception as error:
            if not self._client.done():
                self._client.set_exception(_innermost(error))

    async def _serve(self, stream: ByteStream, mode: str) -> None:
        self._transport = LineTransport(stream, self._redactor)
        self._read_errors = lambda: stream.errors
        streams: Any = self._transport.streams()
        async with mcp.Client(streams, mode=mode, validate_tool_results=False) as client:
            page = await client.list_tools()
            self.tools += page.tools
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                self.tools += page.tools
            self._client.set_result(client)
            await asyncio.Event().wait()

    async def _answer(self, request: Awaitable[T], timeout: float) -> T:
        try:
            async with asyncio.timeout(timeout):
                return await request
        except TimeoutError:
            raise McpFailure("hung", self._read_errors()) from None
        except OrchestrateError:
            raise
        except Exception as error:  # whatever a server sends must not end the run
            if self._transport and self._transport.is_flooded:
                raise McpFailure("flooded", "") from None
            is_closed = self._transport is None or self._transport.is_closed
            if isinstance(error, ConnectionClosedError) or (
                is_closed and not isinstance(error, MCPError)
            ):
                raise McpFailure("died", self._read_errors()) from None
            raise McpFailure("refused", str(error)) from None


def _innermost(error: Exception) -> Exception:
    return _innermost(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
