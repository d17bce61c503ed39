"""The `delegate` tool: a sub-agent that has its parent's sandbox and none of its history."""

from functools import partial

import msgspec

from orchestrator.agents.base import StepControl
from orchestrator.agents.tools.base import FunctionTool, ToolOutput, Toolset
from orchestrator.agents.tools.context import ToolContext
from orchestrator.journal import events as e
from orchestrator.messages import Call, Prompt
from orchestrator.meter.admission import BudgetSpent
from orchestrator.models.base import Overflow, Refused
from orchestrator.support.aio import CutOff
from orchestrator.support.templates import message
from orchestrator.support.text import clip

_say = partial(message, "tools/delegate")


class _Arguments(msgspec.Struct):
    task: str


def delegate_tool(context: ToolContext) -> Toolset:
    journal = context.journal

    async def run(call: Call, arguments: _Arguments, control: StepControl) -> ToolOutput:
        helper = context.sub_agent()
        instance = journal.state.lanes[context.lane].instance
        assert instance
        earlier = instance.threads.get("delegate")
        if earlier is None or earlier.why != call.id:  # otherwise a crash interrupted it
            helper.open_thread(context.sub_agent_system(), [Prompt(arguments.task)], call.id)
        try:
            while not (reply := helper.thread.last_reply) or reply.calls:
                if control.is_over() and not helper.thread.unanswered:
                    raise CutOff
                await helper.step(StepControl(control.cutoff, time_out=control.time_out))
        except (CutOff, BudgetSpent):
            return ToolOutput(_say("stopped"), failed=True, cut_off=True)
        except Refused as error:
            journal.append(e.Warned(f"A sub-agent cannot go on. {error}", lane=context.lane))
            return ToolOutput(_say("refused"), failed=True)
        except Overflow:
            return ToolOutput(_say("overflowed"), failed=True)
        return ToolOutput(clip(reply.text, context.output_limit) or _say("silent"))

    return FunctionTool("delegate", _Arguments, run, resumable=True)
