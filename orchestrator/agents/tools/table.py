"""Every toolset, and which agents get it."""

from collections.abc import Callable

from orchestrator.agents.tools.base import Toolbox, Toolset
from orchestrator.agents.tools.bash import bash_tool
from orchestrator.agents.tools.context import ToolContext
from orchestrator.agents.tools.delegate import delegate_tool
from orchestrator.agents.tools.edit import edit_tool
from orchestrator.agents.tools.memory import memory_tool
from orchestrator.agents.tools.view import view_tool
from orchestrator.agents.tools.wait import wait_tool

TOOLSETS: dict[str, Callable[[ToolContext], Toolset]] = {
    "bash": bash_tool,
    "edit": edit_tool,
    "view": view_tool,
    "wait": wait_tool,
    "delegate": delegate_tool,
    "memory": memory_tool,
}


def toolbox_for(context: ToolContext) -> Toolbox:
    """Only the main agent gets `tools` and `mcp`, and a reviewer has no jobs to wait for."""
    names = ["bash", "edit", "view"]
    if context.purpose != "review":
        names.append("wait")
    if context.purpose == "work":
        names += dict.fromkeys(context.task.tools)
    toolsets = [TOOLSETS[name](context) for name in names]
    if context.purpose == "work" and context.task.mcp:
        from orchestrator.agents.mcp.toolset import McpToolset  # the SDK takes a second to import

        toolsets += [McpToolset(context, name) for name in context.task.mcp]
    return Toolbox(toolsets)
