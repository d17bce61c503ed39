"""The `wait` tool. It runs the `wait-for` command, which every agent has."""

import shlex
from typing import Annotated

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.agents.tools.base import FunctionTool, ToolOutput, Toolset
from orchestrator.agents.tools.context import ToolContext
from orchestrator.agents.tools.edit import shell_path
from orchestrator.messages import Call
from orchestrator.support.templates import message

_WRONG_ARGUMENTS = 2  # its exit code


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    pid: int | None = None
    log: str | None = None
    match: str | None = None
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e8)] | None = None


def wait_tool(context: ToolContext) -> Toolset:
    async def run(call: Call, wait: _Arguments, control: StepControl) -> ToolOutput:
        options = {
            "--pid": wait.pid and str(wait.pid),
            "--log": wait.log and shell_path(wait.log),
            "--match": wait.match and shlex.quote(wait.match),
            "--seconds": wait.seconds is not None and str(round(wait.seconds)),
        }
        arguments = " ".join(f"{flag} {value}" for flag, value in options.items() if value)
        result = await context.sandbox.run(
            f'sh "$ORCHESTRATE_DIR/bin/wait-for" {arguments}', control.cutoff
        )
        return ToolOutput(
            result.text.rstrip() or message("tools/wait", "stopped"),
            failed=result.code == _WRONG_ARGUMENTS,
            seconds=result.seconds,
            cut_off=result.ended == "stopped",
        )

    return FunctionTool("wait", _Arguments, run, resumable=True)
