"""The `bash` tool."""

from contextlib import suppress
from typing import Annotated

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.agents.tools.base import FunctionTool, ToolOutput, Toolset
from orchestrator.agents.tools.context import ToolContext
from orchestrator.messages import Call
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.templates import message
from orchestrator.support.units import format_duration


class _Arguments(msgspec.Struct):
    command: str
    timeout: Annotated[float, msgspec.Meta(ge=0)] | None = None


def bash_tool(context: ToolContext) -> Toolset:
    longest = context.task.sandbox.command_timeout

    async def run(call: Call, arguments: _Arguments, control: StepControl) -> ToolOutput:
        timeout = min(arguments.timeout or longest, longest)
        timed_out = False

        async def stop() -> None:
            nonlocal timed_out
            with suppress(CutOff):
                await run_until(control.cutoff, control.time_out(timeout))
                timed_out = True

        result = await context.sandbox.run(
            arguments.command, stop, limit=context.output_limit, spill=True
        )
        text = result.text.rstrip()
        if not (result.ok and text):
            after = timed_out and format_duration(timeout)
            text += "\n" * bool(text) + message("tools/bash", "remark", result=result, after=after)
        for why in result.refusals:  # most programs do not print the proxy's reason
            text += "\n" + message("network", "refused", why=why)
        cut_off = result.ended == "stopped" and not timed_out
        return ToolOutput(text, not result.ok, result.code, result.seconds, cut_off)

    return FunctionTool(
        "bash",
        _Arguments,
        run,
        output_limit=f"{context.output_limit:,}",
        longest=format_duration(longest),
        seconds=f"{longest:g}",
    )
