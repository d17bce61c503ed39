"""The `memory` tool: files that live in the journal, and so outlast any compaction."""

from functools import partial
from typing import Literal

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.agents.tools.base import FunctionTool, ToolOutput, Toolset
from orchestrator.agents.tools.context import ToolContext
from orchestrator.journal import events as e
from orchestrator.messages import Call
from orchestrator.support.templates import message
from orchestrator.support.text import clip, size

_MOST_BYTES = 1 << 20
_ROOT = "/memories"


class _Arguments(msgspec.Struct):
    command: Literal["view", "create", "str_replace", "delete"]
    path: str = _ROOT
    file_text: str | None = None
    old_str: str = ""
    new_str: str = ""


def memory_tool(context: ToolContext) -> Toolset:
    files = context.journal.state.lanes[context.lane].memories

    async def run(call: Call, ask: _Arguments, control: StepControl) -> ToolOutput:
        path = ask.path.rstrip("/")
        text = ask.file_text
        say = partial(message, "tools/memory", path=path, root=_ROOT)
        if ask.command == "view" and path == _ROOT:
            return ToolOutput("\n".join(sorted(files)) or say("empty"))
        if not path.startswith(f"{_ROOT}/") or (ask.command != "create" and path not in files):
            return ToolOutput(say("missing"), failed=True)
        if ask.command == "view":
            return ToolOutput(clip(files[path], context.output_limit))
        if ask.command == "create" and text is None:
            return ToolOutput(say("no_text"), failed=True)
        if ask.command == "str_replace":
            if files[path].count(ask.old_str) != 1:
                return ToolOutput(say("not_once"), failed=True)
            text = files[path].replace(ask.old_str, ask.new_str)
        text = None if ask.command == "delete" else text
        if sum(map(size, (files | {path: text or ""}).values())) > _MOST_BYTES:
            return ToolOutput(say("full"), failed=True)
        context.journal.append(e.Remembered(path, text, lane=context.lane))
        return ToolOutput(say("done"))

    is_erased = context.task.reset.enabled and "memory" not in context.task.carry
    return FunctionTool("memory", _Arguments, run, root=_ROOT, is_erased=is_erased)
