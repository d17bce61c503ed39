"""The tools of one MCP server, as the built-in agent sees them."""

import base64
import hashlib
import json
import re
import time
import uuid
from collections.abc import Sequence
from functools import partial

from mcp import types

from orchestrator.agents.base import StepControl
from orchestrator.agents.mcp.connection import McpConnection, McpFailure
from orchestrator.agents.tools.base import ToolOutput
from orchestrator.agents.tools.context import ToolContext
from orchestrator.agents.tools.images import ImageRefusal, store_image
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.messages import Call, Image, Tool
from orchestrator.sandbox.base import DEFAULT_TIMEOUT, Sandbox
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.templates import message
from orchestrator.support.text import clip, printable, size
from orchestrator.support.units import format_duration
from orchestrator.task.schema import Task

_LONGEST_NAME = 64  # that every provider takes
_LONGEST_DESCRIPTION = 8000  # bytes
# Providers refuse these at the top of a schema. The server still checks its arguments.
_NOT_AT_THE_TOP = ("oneOf", "anyOf", "allOf", "not", "enum", "$schema")


class McpToolset:
    """A server that hangs, dies or floods is ended, and the next call starts it again."""

    resumable = False

    def __init__(self, context: ToolContext, name: str) -> None:
        self.tools: Sequence[Tool] = ()
        self._context = context
        self._name = name
        self._connection: McpConnection | None = None
        self._say = partial(message, "tools/mcp", server=name)

    async def open(self) -> None:
        context = self._context
        try:
            connection = await self._connect()
        except McpFailure as failure:  # it started once, so the agent may have broken it
            thread = context.thread
            prefix = tool_name(self._name, "")
            self.tools = [t for t in thread.tools if t.name.startswith(prefix)] if thread else ()
            why = _describe(self._name, failure, _start_timeout(context.task))
            context.journal.append(e.Warned(why, lane=context.lane))
            context.journal.append(e.Noticed(why, lane=context.lane))
            return
        by_name = {tool_name(self._name, tool.name): tool for tool in connection.tools}
        self.tools = [_as_tool(name, tool) for name, tool in by_name.items()]

    def problem_with(self, call: Call) -> str | None:
        return None

    async def call(self, call: Call, control: StepControl) -> ToolOutput:
        began = time.monotonic()
        try:
            result = await run_until(control.cutoff, self._call(call))
        except CutOff:
            return ToolOutput(self._say("stopped"), failed=True, cut_off=True)
        text, images = await self._contents(result)
        seconds = time.monotonic() - began
        return ToolOutput(
            await self._shortened(text), result.is_error, None, seconds, images=images
        )

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.close()

    async def _connect(self) -> McpConnection:
        if not (self._connection and self._connection.is_open):
            await self.close()
            task = self._context.task
            self._connection = await McpConnection.start(
                self._context.sandbox, task.mcp[self._name], _start_timeout(task)
            )
        return self._connection

    async def _call(self, call: Call) -> types.CallToolResult:
        timeout = _start_timeout(self._context.task)
        try:
            connection = await self._connect()
            timeout = self._context.task.sandbox.command_timeout
            own_names = {tool_name(self._name, tool.name): tool.name for tool in connection.tools}
            return await connection.call(
                own_names.get(call.name, call.name), call.arguments, timeout
            )
        except McpFailure as failure:
            text = _describe(self._name, failure, timeout)
            if failure.fault != "refused":
                await self.close()
                self._context.journal.append(e.Warned(text, lane=self._context.lane))
                text += f"\n{self._say('restarts')}"
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)

    async def _contents(self, result: types.CallToolResult) -> tuple[str, tuple[Image, ...]]:
        texts = []
        images: list[Image] = []
        for part in result.content:
            match part:
                case types.TextContent(text=text):
                    texts.append(text)
                case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                    texts.append(text)
                case types.ResourceLink():
                    texts.append(f"{part.name}: {part.uri}")
                case types.ImageContent():
                    try:
                        data = base64.b64decode(part.data)
                        images.append(await store_image(self._context, data, images))
                    except (ImageRefusal, ValueError) as refusal:
                        texts.append(str(refusal))
                case _:
                    texts.append(self._say("left_out", kind=part.type))
        if not texts and result.structured_content is not None:
            texts.append(json.dumps(result.structured_content, ensure_ascii=False))
        return printable("\n".join(texts)), tuple(images)

    async def _shortened(self, text: str) -> str:
        limit = self._context.output_limit
        if size(text) <= limit:
            return text
        path = await self._context.sandbox.put_file(f"{uuid.uuid4().hex[:12]}.txt", text.encode())
        return f"{clip(text, limit)}\n{self._say('whole', path=path)}"


def tool_name(server: str, own: str) -> str:
    """It ends with the server's own name for the tool, as far as providers allow that."""
    name = f"mcp__{server}__{own}"
    if len(name) <= _LONGEST_NAME and re.fullmatch(r"[\w-]+", name, re.ASCII):
        return name
    unique = hashlib.sha256(name.encode()).hexdigest()[:6]
    safe = re.sub(r"[^\w-]", "_", own, flags=re.ASCII)
    start = f"mcp__{server}__{unique}_"
    start = start if len(start + safe) <= _LONGEST_NAME else f"m{unique}_"
    return start + safe[len(start) - _LONGEST_NAME :]


async def check_servers(sandbox: Sandbox, task: Task) -> dict[str, list[str]]:
    """Start and end each server once. Returns the names of their tools. Raises InputError."""
    found = {}
    for name, server in task.mcp.items():
        try:
            connection = await McpConnection.start(sandbox, server, _start_timeout(task))
        except McpFailure as failure:
            raise InputError(
                f"mcp.{name} cannot start. It runs inside the sandbox, so install it in the image "
                "or in `setup`, and check its command. "
                + _describe(name, failure, _start_timeout(task))
            ) from None
        await connection.close()
        found[name] = [tool.name for tool in connection.tools]
    return found


def _start_timeout(task: Task) -> float:
    return min(max(task.sandbox.command_timeout, 30), DEFAULT_TIMEOUT)


def _describe(server: str, failure: McpFailure, timeout: float) -> str:
    return message(
        "tools/mcp",
        "failure",
        server=server,
        fault=failure.fault,
        said=clip(printable(failure.said), 2000),
        timeout=format_duration(timeout),
    )


def _as_tool(name: str, tool: types.Tool) -> Tool:
    schema = {key: value for key, value in tool.input_schema.items() if key not in _NOT_AT_THE_TOP}
    description = clip(tool.description or tool.title or tool.name, _LONGEST_DESCRIPTION)
    return Tool(name, description, {"properties": {}} | schema | {"type": "object"})
