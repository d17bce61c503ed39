"""The `view` tool."""

from typing import Annotated

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.agents.tools.base import FunctionTool, ToolOutput, Toolset
from orchestrator.agents.tools.context import ToolContext
from orchestrator.agents.tools.edit import shell_path
from orchestrator.agents.tools.images import ImageRefusal, store_image
from orchestrator.messages import Call
from orchestrator.support.templates import message

_LARGEST = 32 << 20


class _Arguments(msgspec.Struct):
    path: Annotated[str, msgspec.Meta(min_length=1)]


def view_tool(context: ToolContext) -> Toolset:
    async def run(call: Call, view: _Arguments, control: StepControl) -> ToolOutput:
        command = f'f={shell_path(view.path)}; [ -f "$f" ] && head -c {_LARGEST} <"$f"'
        read = await context.sandbox.run(command, limit=_LARGEST, masked=False)
        if not read.ok:
            return ToolOutput(message("tools/view", "missing", path=view.path), failed=True)
        try:
            if read.cut or len(read.head) >= _LARGEST:
                raise ImageRefusal("too_large")
            image = await store_image(context, read.head)
        except ImageRefusal as refusal:
            return ToolOutput(str(refusal), failed=True)
        text = message("tools/view", "shown", path=view.path, image=image)
        return ToolOutput(text, images=(image,))

    return FunctionTool("view", _Arguments, run, resumable=True)
