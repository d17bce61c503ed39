"""Every toolset, and which agents get it."""

from collections.abc import Callable

from orchestrator.agents.tools.base import Toolbox, Toolset
from orchestrator.agents.tools.bash import bash_tool
from orchestrator.agents.tools.context import ToolContext
from orchestrator.agents.tools.delegate import delegate_tool
from orchestrator.agents.tools.edit import edit_tool
from orchestrator.agents.tools.memory import memory_tool
from orchestrator.agents.tools.wait import wait_tool
from orchestrator.journal import events as e

TOOLSETS: dict[str, Callable[[ToolContext], Toolset]] = {
    "bash": bash_tool,
    "edit": edit_tool,
    "wait": wait_tool,
    "delegate": delegate_tool,
    "memory": memory_tool,
}


def toolbox_for(purpose: e.Purpose, context: ToolContext) -> Toolbox:
    """Only the main agent gets the task's `tools`, and a reviewer has no jobs to wait for."""
    names = ["bash", "edit"]
    if purpose != "review":
        names.append("wait")
    if purpose == "work":
        names += dict.fromkeys(context.task.tools)
    return Toolbox([TOOLSETS[name](context) for name in names])
