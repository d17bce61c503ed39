"""When a lane is in a loop that only spends money, and the evidence to show a person."""

from collections import Counter

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_refusal
from orchestrator.journal.state.run import RunState
from orchestrator.journal.state.streaks import FEW_STEPS, Streaks
from orchestrator.meter.sizes import sizes
from orchestrator.support.text import clip, one_line

BAD_REPLIES_FOR_A_RESET = 3  # a fresh context gets one chance before the run is stopped
IDLE_SPELLS = 3
_BAD_REPLIES = 2 * BAD_REPLIES_FOR_A_RESET
_CRASHES = 5
_SHORT_SPELLS = 4


def find_loop(streaks: Streaks) -> e.Loop | None:
    if len(streaks.bad_replies) >= _BAD_REPLIES:
        return Counter(streaks.bad_replies).most_common(1)[0][0]
    if streaks.crashes >= _CRASHES:
        return "agent_crashed"
    if streaks.unchanged_spells >= IDLE_SPELLS:
        return "stalled"
    return "no_progress" if streaks.short_spells >= _SHORT_SPELLS else None


def describe_loop(state: RunState, ending: e.Ending) -> str:
    """What was seen, and what to do about it. Empty for an ending that is no loop."""
    lane = state.lanes[state.leader]
    streaks = lane.streaks
    replies = f"None of the last {len(streaks.bad_replies)} replies could be used"
    count = sum(fault == ending for fault in streaks.bad_replies)
    said = f' Its last words were: "{one_line(lane.answer, 200)}"' if lane.answer.strip() else ""
    match ending:
        case "cut_off":
            return (
                f"{replies}, and {count} of them were cut off at the length limit, which is "
                f"{sizes(state).reply:,} tokens. Raise model.max_tokens or lower model.effort "
                "with `resume --set`."
            )
        case "refused":
            why = "".join(describe_refusal(r.category, r.explanation) for r in state.refusals[-1:])
            return (
                f"{replies}, and {count} of them were refusals{why.rstrip('.')}. Check the goal "
                "and the files that the agent reads, or use another model with "
                f"`resume --set model=NAME`.{said}"
            )
        case "invalid_replies":
            return (
                f"{replies}, and {count} of them were empty or had no tool call that could be run. "
                "Check that the model and its server support tool calls."
            )
        case "agent_crashed":
            return (
                f"It ended {streaks.crashes} times in a row after at most {FEW_STEPS} requests. "
                f"The last time, it {clip(streaks.last_crash, 1000)}"
            )
        case "no_progress":
            return (
                f"{streaks.short_spells} times in a row, the agent took at most {FEW_STEPS} steps "
                "and stopped, and no measurement moved. Tell it what to do with "
                f"`orchestrate steer`, and then resume.{said}"
            )
        case "stalled":
            return f"Tell it what to do with `orchestrate steer`, and then resume.{said}"
    return ""
