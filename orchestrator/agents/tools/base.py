"""What a set of tools must provide, and how to make one from a function."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.messages import Call, Image, Tool
from orchestrator.support.templates import message

A = TypeVar("A", bound=msgspec.Struct)


@dataclass(frozen=True)
class ToolOutput:
    """What came of one call."""

    text: str
    failed: bool = False
    exit_code: int | None = None
    seconds: float = 0
    cut_off: bool = False  # the session ended under it, so no further call may run
    images: tuple[Image, ...] = ()


class Toolset(Protocol):
    """One or more tools that are opened and closed together."""

    resumable: bool  # a call that a crash interrupted is safe to make again

    @property
    def tools(self) -> Sequence[Tool]:
        """Complete once it has been opened."""

    async def open(self) -> None: ...

    def problem_with(self, call: Call) -> str | None:
        """Why the call cannot be made, in words for the model."""

    async def call(self, call: Call, control: StepControl) -> ToolOutput: ...

    async def close(self) -> None: ...


class FunctionTool(Generic[A]):
    """A toolset of one tool. prompts/tools/NAME.j2 describes it, with `values`.

    That file has the block `description`, and a block `argument_X` for each field X of `arguments`.
    """

    def __init__(
        self,
        name: str,
        arguments: type[A],
        function: Callable[[Call, A, StepControl], Awaitable[ToolOutput]],
        *,
        resumable: bool = False,
        **values: object,
    ) -> None:
        self.resumable = resumable
        self._arguments = arguments
        self._function = function
        types, required = _types_of(arguments)
        file = f"tools/{name}"
        properties = {
            key: {"type": kind, "description": message(file, f"argument_{key}", **values)}
            for key, kind in types.items()
        }
        schema = {"type": "object", "properties": properties, "required": required}
        self.tools = [Tool(name, message(file, "description", **values), schema)]

    async def open(self) -> None:
        """A function has nothing to start."""

    def problem_with(self, call: Call) -> str | None:
        try:
            self._parse(call)
        except msgspec.ValidationError as error:
            return message("tools/calls", "wrong_arguments", error=error)
        return None

    async def call(self, call: Call, control: StepControl) -> ToolOutput:
        return await self._function(call, self._parse(call), control)

    async def close(self) -> None:
        """A function has nothing to stop."""

    def _parse(self, call: Call) -> A:
        return msgspec.convert(call.arguments, self._arguments, strict=False)


@cache
def _types_of(arguments: type[msgspec.Struct]) -> tuple[dict[str, str], list[str]]:
    """Only a type for each argument: some servers refuse the rest of JSON Schema."""
    schema: dict[str, Any] = msgspec.json.schema(arguments)["$defs"][arguments.__name__]
    types = {
        key: field.get("anyOf", [field])[0].get("type", "string")
        for key, field in schema["properties"].items()
    }
    return types, schema["required"]


class Toolbox:
    """All the toolsets of one agent."""

    def __init__(self, toolsets: Sequence[Toolset]) -> None:
        self._toolsets = toolsets

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(tool for toolset in self._toolsets for tool in toolset.tools)

    def find(self, name: str) -> Toolset | None:
        return next((s for s in self._toolsets if any(t.name == name for t in s.tools)), None)

    async def open(self) -> None:
        for toolset in self._toolsets:
            await toolset.open()

    async def close(self) -> None:
        for toolset in self._toolsets:
            await toolset.close()
