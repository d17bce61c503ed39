"""The built-in agent's tools. They work through the sandbox's shell, never on the host's files."""

import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.messages import Call, Tool
from orchestrator.sandbox.mounted.shell import ExecResult, Shell
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.units import format_duration

_LARGEST_EDIT = 4 << 20


@dataclass(frozen=True)
class ToolOutput:
    text: str
    failed: bool = False
    exit_code: int | None = None
    seconds: float = 0
    cut_off: bool = False


class _Bash(msgspec.Struct):
    command: str
    timeout: Annotated[float, msgspec.Meta(ge=0)] | None = None


class _Edit(msgspec.Struct, forbid_unknown_fields=True):  # a misnamed old_text would overwrite
    path: Annotated[str, msgspec.Meta(min_length=1)]
    new_text: str
    old_text: str | None = None


@dataclass(frozen=True)
class ToolHandler:
    """A tool, the type of its arguments, and what it does with them."""

    tool: Tool
    arguments: type[msgspec.Struct]
    use: Callable[[Call, Any, StepControl], Awaitable[ToolOutput]]
    resumable: bool = False  # it keeps its own progress in the journal

    def parse(self, call: Call) -> msgspec.Struct:
        return msgspec.convert(call.arguments, self.arguments, strict=False)


def schema(required: list[str], **properties: tuple[str, str]) -> dict[str, Any]:
    described = {name: {"type": t, "description": text} for name, (t, text) in properties.items()}
    return {"type": "object", "properties": described, "required": required}


class Toolbox:
    def __init__(
        self, shell: Shell, timeout: float, output_limit: int, extras: Sequence[ToolHandler] = ()
    ) -> None:
        self.shell = shell
        self._timeout = timeout
        self._limit = output_limit
        bash = Tool(
            "bash",
            "Run a command in a fresh shell, in the workspace, with no input. `cd` and "
            f"variables do not carry over. Output of over {output_limit:,} bytes is cut in the "
            "middle. Start anything "
            f"that needs over {format_duration(timeout)} in the background, with its output "
            "in a file: `nohup COMMAND > log 2>&1 & echo $!`.",
            schema(
                ["command"],
                command=("string", "The command."),
                timeout=(
                    "number",
                    f"Seconds until it is stopped. Default and most: {timeout:g}.",
                ),
            ),
        )
        edit = Tool(
            "edit",
            "Replace one exact passage of a file; or, with no old_text, write the whole file.",
            schema(
                ["path", "new_text"],
                path=("string", "Absolute, or relative to the workspace."),
                old_text=("string", "The passage to replace. It must occur exactly once."),
                new_text=("string", "What to put there."),
            ),
        )
        handlers = [
            ToolHandler(bash, _Bash, self._bash),
            ToolHandler(edit, _Edit, self._edit),
            *extras,
        ]
        self.handlers = {handler.tool.name: handler for handler in handlers}
        self.tools = tuple(handler.tool for handler in handlers)

    def problem_with(self, call: Call) -> str | None:
        if call.name not in self.handlers:
            return f"There is no tool {call.name!r}. The tools are {' and '.join(self.handlers)}."
        try:
            self.handlers[call.name].parse(call)
        except msgspec.ValidationError as error:
            return f"Not run, because the arguments are wrong: {error}."
        return None

    async def _bash(self, call: Call, bash: _Bash, control: StepControl) -> ToolOutput:
        timeout = min(bash.timeout or self._timeout, self._timeout)
        timed_out = False

        async def stop() -> None:
            nonlocal timed_out
            with suppress(CutOff):
                await run_until(control.cutoff, control.time_out(timeout))
                timed_out = True

        outcome = await self.shell.run(bash.command, stop, limit=self._limit, spill=True)
        remark = _remark(outcome, timeout if timed_out else None)
        text = "\n".join(filter(None, [outcome.text.rstrip(), remark])) or "(no output)"
        cut_off = outcome.ended == "stopped" and not timed_out
        return ToolOutput(text, not outcome.ok, outcome.code, outcome.seconds, cut_off)

    async def _edit(self, call: Call, edit: _Edit, control: StepControl) -> ToolOutput:
        target = f"f={shell_path(edit.path)}; "
        content = edit.new_text.encode(errors="replace")
        if edit.old_text == "" and (await self.shell.run(target + '[ -s "$f" ]')).ok:
            advice = "Give the passage to replace, or leave old_text out to write the whole file."
            return ToolOutput(
                f"Not changed: old_text is empty, and {edit.path} is not. {advice}", True
            )
        if edit.old_text:
            read = await self.shell.run(target + '[ -f "$f" ] && cat <"$f"', limit=_LARGEST_EDIT)
            if not read.ok or read.cut:
                return ToolOutput(f"{edit.path} is not a readable file of up to 4 MB.", failed=True)
            old = edit.old_text.encode(errors="replace")
            if old not in read.head and b"\r\n" in read.head:  # the agent is never shown a CR
                old, content = (text.replace(b"\n", b"\r\n") for text in (old, content))
            if (count := read.head.count(old)) != 1:
                advice = "Add the lines around it." if count else "Read the file again."
                return ToolOutput(f"old_text occurs {count} times in {edit.path}. {advice}", True)
            content = read.head.replace(old, content)
        write = '[ ! -p "$f" ] && mkdir -p -- "$(dirname -- "$f")" && cat >"$f"'
        wrote = await self.shell.run(target + write, stdin=content)
        if not wrote.ok:
            return ToolOutput(f"Could not write {edit.path}. {wrote.text}", failed=True)
        return ToolOutput(f"{'Edited' if edit.old_text else 'Wrote'} {edit.path}.")


def shell_path(path: str) -> str:
    """The path as one word, in which only a leading `~` or `$NAME/` is expanded."""
    first, slash, rest = path.partition("/")
    if re.fullmatch(r"~[\w.-]*", first, re.ASCII):
        return first + slash + shlex.quote(rest)
    if slash and (variable := re.fullmatch(r"\$\{?([A-Za-z_]\w*)\}?", first, re.ASCII)):
        return f"${{{variable[1]}:-{shlex.quote(first)}}}/{shlex.quote(rest)}"
    return shlex.quote(path)


def _remark(outcome: ExecResult, timeout: float | None) -> str:
    if outcome.ended == "lost":
        return "[The shell died while this ran, so its exit code is unknown. It has been stopped.]"
    if outcome.ended == "stopped":
        if timeout is None:
            return "[Stopped, because the session ended.]"
        return f"[Timed out after {format_duration(timeout)}, and was stopped.]"
    if outcome.code == 137:
        return "[Exit code 137: killed, perhaps for using too much memory.]"
    return f"[Exit code {outcome.code}]" if outcome.code else ""
