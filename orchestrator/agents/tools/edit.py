"""The `edit` tool."""

import re
import shlex
from functools import partial
from typing import Annotated

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.agents.tools.base import FunctionTool, ToolOutput, Toolset
from orchestrator.agents.tools.context import ToolContext
from orchestrator.messages import Call
from orchestrator.support.templates import message

_LARGEST = 4 << 20


class _Arguments(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    path: Annotated[str, msgspec.Meta(min_length=1)]
    old_text: str | None = None  # were it misnamed and ignored, the file would be overwritten
    new_text: str


def edit_tool(context: ToolContext) -> Toolset:
    sandbox = context.sandbox

    async def run(call: Call, edit: _Arguments, control: StepControl) -> ToolOutput:
        say = partial(message, "tools/edit", path=edit.path)
        target = f"f={shell_path(edit.path)}; "
        content = edit.new_text.encode(errors="replace")
        if edit.old_text == "" and (await sandbox.run(target + '[ -s "$f" ]')).ok:
            return ToolOutput(say("empty_old_text"), failed=True)
        if edit.old_text:
            cat = target + '[ -f "$f" ] && cat <"$f"'
            read = await sandbox.run(cat, limit=_LARGEST, masked=False)  # it is written back
            if not read.ok or read.cut:
                return ToolOutput(say("unreadable"), failed=True)
            old = edit.old_text.encode(errors="replace")
            if old not in read.head and b"\r\n" in read.head:  # the agent is never shown a CR
                old, content = (text.replace(b"\n", b"\r\n") for text in (old, content))
            if (count := read.head.count(old)) != 1:
                return ToolOutput(say("not_once", count=count), failed=True)
            content = read.head.replace(old, content)
        write = '[ ! -p "$f" ] && mkdir -p -- "$(dirname -- "$f")" && cat >"$f"'
        wrote = await sandbox.run(target + write, stdin=content)
        if not wrote.ok:
            return ToolOutput(say("unwritable", output=wrote.text), failed=True)
        return ToolOutput(say("edited" if edit.old_text else "wrote"))

    return FunctionTool("edit", _Arguments, run)


def shell_path(path: str) -> str:
    """The path as one word, in which only a leading `~` or `$NAME/` is expanded."""
    first, slash, rest = path.partition("/")
    if re.fullmatch(r"~[\w.-]*", first, re.ASCII):
        return first + slash + shlex.quote(rest)
    if slash and (variable := re.fullmatch(r"\$\{?([A-Za-z_]\w*)\}?", first, re.ASCII)):
        return f"${{{variable[1]}:-{shlex.quote(first)}}}/{shlex.quote(rest)}"
    return shlex.quote(path)
