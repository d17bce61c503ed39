"""The `wait` tool. It runs the `wait-for` command, which every agent has."""

import shlex
from typing import Annotated

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.agents.tools.shell import ToolHandler, ToolOutput, schema, shell_path
from orchestrator.messages import Call, Tool
from orchestrator.sandbox.mounted.shell import Shell

_WRONG_ARGUMENTS = 2  # its exit code


class _Wait(msgspec.Struct, forbid_unknown_fields=True):
    pid: int | None = None
    log: str | None = None
    match: str | None = None
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e8)] | None = None


def wait_tool(shell: Shell) -> ToolHandler:
    async def use(call: Call, wait: _Wait, control: StepControl) -> ToolOutput:
        options = {
            "--pid": wait.pid and str(wait.pid),
            "--log": wait.log and shell_path(wait.log),
            "--match": wait.match and shlex.quote(wait.match),
            "--seconds": wait.seconds is not None and str(round(wait.seconds)),
        }
        arguments = " ".join(f"{flag} {value}" for flag, value in options.items() if value)
        outcome = await shell.run(f'sh "$ORCHESTRATE_DIR/bin/wait-for" {arguments}', control.cutoff)
        return ToolOutput(
            outcome.text.rstrip() or "[The wait was stopped.]",
            failed=outcome.code == _WRONG_ARGUMENTS,
            seconds=outcome.seconds,
            cut_off=outcome.ended == "stopped",
        )

    description = (
        "Wait until a background job ends, a line appears in its log, or some time passes, and get "
        "the end of the log. It costs no tokens and may last longer than a command, so use it in "
        "place of `sleep` and polling. Your session's time runs meanwhile, and the wait is cut "
        "short when that is nearly up. The job's exit code is not known, unless the job logs it."
    )
    arguments = schema(
        [],
        pid=("integer", "The job, as `echo $!` printed it. Default: whichever job ends first."),
        log=("string", "The file whose end you want to see."),
        match=("string", "Also return once a line of the log matches this, as for `grep -E`."),
        seconds=("number", "The longest wait. Default: 3600."),
    )
    return ToolHandler(Tool("wait", description, arguments), _Wait, use, resumable=True)
