"""The tools that a strategy can add: a sub-agent, and a memory."""

from collections.abc import Callable
from typing import Literal

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.agents.builtin import BuiltinAgent
from orchestrator.agents.tools.shell import ToolHandler, ToolOutput, schema
from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from orchestrator.messages import Call, Prompt, Tool
from orchestrator.meter.admission import BudgetSpent
from orchestrator.meter.sizes import sizes
from orchestrator.models.base import Overflow, Refused
from orchestrator.support.aio import CutOff
from orchestrator.support.text import clip, size

_MEMORY_BYTES = 1 << 20
_ROOT = "/memories"


class _Delegate(msgspec.Struct):
    task: str


def delegate(
    journal: Journal, lane: int, helper: BuiltinAgent, brief: Callable[[str], tuple[str, str]]
) -> ToolHandler:
    """`helper` has its parent's shell and none of its history. `brief` gives its first words."""

    async def use(call: Call, arguments: _Delegate, control: StepControl) -> ToolOutput:
        instance = journal.state.lanes[lane].instance
        assert instance
        earlier = instance.threads.get("delegate")
        if earlier is None or earlier.why != call.id:  # otherwise a crash interrupted it
            system, opening = brief(arguments.task)
            helper.open_thread(system, [Prompt(opening)], call.id)
        try:
            while not (reply := helper.thread.last_reply) or reply.calls:
                if control.is_over() and not helper.thread.unanswered:
                    raise CutOff
                await helper.step(StepControl(control.cutoff, time_out=control.time_out))
        except (CutOff, BudgetSpent):
            return ToolOutput(
                "The sub-agent was stopped, because the session ended.", True, cut_off=True
            )
        except Refused as error:
            journal.append(e.Warned(f"A sub-agent cannot go on. {error}", lane=lane))
            return ToolOutput("The provider refused the sub-agent. Its changes stay.", True)
        except Overflow:
            return ToolOutput(
                "The sub-agent ran out of context. Its changes stay. Ask for less.", True
            )
        return ToolOutput(clip(reply.text, sizes(journal.state).output) or "It reported nothing.")

    description = (
        "Hand a self-contained sub-task to a sub-agent in the same workspace, and get back only "
        "its summary. Use it for searches and experiments whose details you will not need."
    )
    arguments = schema(["task"], task=("string", "All that it needs: it knows nothing you know."))
    return ToolHandler(Tool("delegate", description, arguments), _Delegate, use, resumable=True)


class _Memory(msgspec.Struct):
    command: Literal["view", "create", "str_replace", "delete"]
    path: str = _ROOT
    file_text: str | None = None
    old_str: str = ""
    new_str: str = ""


def memory(journal: Journal, lane: int) -> ToolHandler:
    """Files that live in the journal, outside the sandbox, and outlast any compaction."""
    files = journal.state.lanes[lane].memories

    async def use(call: Call, ask: _Memory, control: StepControl) -> ToolOutput:
        path = ask.path.rstrip("/")
        text = ask.file_text
        if ask.command == "view" and path == _ROOT:
            return ToolOutput("\n".join(sorted(files)) or "The memory is empty.")
        if not path.startswith(f"{_ROOT}/") or (ask.command != "create" and path not in files):
            return ToolOutput(f"There is no {path}. View {_ROOT} to list the files.", failed=True)
        if ask.command == "view":
            return ToolOutput(clip(files[path], sizes(journal.state).output))
        if ask.command == "create" and text is None:
            return ToolOutput("create needs file_text.", failed=True)
        if ask.command == "str_replace":
            if files[path].count(ask.old_str) != 1:
                return ToolOutput(f"old_str must occur exactly once in {path}.", failed=True)
            text = files[path].replace(ask.old_str, ask.new_str)
        text = None if ask.command == "delete" else text
        if sum(map(size, (files | {path: text or ""}).values())) > _MEMORY_BYTES:
            return ToolOutput("The memory is full. Delete something first.", failed=True)
        journal.append(e.Remembered(path, text, lane=lane))
        return ToolOutput("Done.")

    description = (
        f"Your memory: files under {_ROOT}. Old parts of this conversation may be cleared at any "
        "time, so view it before you begin, and record findings and progress as you go."
    )
    task = journal.state.task
    if task.reset.enabled and "memory" not in task.carry:
        description += " It is erased when your session ends."
    arguments = schema(
        ["command"],
        command=("string", "view, create, str_replace or delete."),
        path=("string", f"A file under {_ROOT}; or {_ROOT}, to list them."),
        file_text=("string", "For create."),
        old_str=("string", "For str_replace."),
        new_str=("string", "For str_replace."),
    )
    return ToolHandler(Tool("memory", description, arguments), _Memory, use)
