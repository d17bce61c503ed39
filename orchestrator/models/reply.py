"""From the pieces of a stream to a Reply that can be stored, run and sent back."""

import json
import math
import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from orchestrator.messages import Block, Call, Message, Reply, Stop, Text, Thinking
from orchestrator.models.prompts import shipped_prompt
from orchestrator.models.wire import Json, well_formed

_DEEPEST_ARGUMENTS = 50


@dataclass
class RawCall:
    """A call as it arrived. Any part may be missing or broken."""

    id: str = ""
    name: str = ""
    arguments: str = ""


RawBlock = Text | Thinking | RawCall


def build_reply(raw_blocks: Iterable[RawBlock], stop: Stop, history: Sequence[Message]) -> Reply:
    taken = {call.id for past in history if isinstance(past, Reply) for call in past.calls}
    blocks: list[Block] = []
    for raw in raw_blocks:
        if isinstance(raw, Text):
            blocks.append(Text(well_formed(raw.text)))
        elif isinstance(raw, Thinking):
            blocks.append(Thinking(well_formed(raw.native)))
        else:
            blocks.append(call := _call(raw, stop, taken))
            taken.add(call.id)
    calls = [block for block in blocks if isinstance(block, Call)]
    if stop == "calls" and not calls:
        stop = "end"
    elif stop == "end" and any(call.problem is None for call in calls):
        stop = "calls"  # some servers finish every reply with "stop"
    return replayable(Reply(tuple(blocks), stop))


def replayable(reply: Reply) -> Reply:
    """The reply without what an API refuses to take back: blank text, and thinking at the end."""
    blocks = [b for b in reply.blocks if not isinstance(b, Text) or b.text.strip()]
    while blocks and isinstance(blocks[-1], Thinking):
        blocks.pop()
    return reply if len(blocks) == len(reply.blocks) else Reply(tuple(blocks), reply.stop)


def _call(raw: RawCall, stop: Stop, taken: set[str]) -> Call:
    id = well_formed(raw.id)
    if not id.strip() or id in taken:
        id = f"call_{uuid.uuid4().hex[:24]}"
    # An API checks the names in a replayed call, though it may have let the model write anything.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", raw.name.strip())[:64]
    problem = None if name else shipped_prompt("model/call_not_run", why="unnamed")
    try:
        arguments = _arguments(raw.arguments)
    except ValueError as error:
        arguments = {}
        problem = shipped_prompt("model/bad_arguments", error=str(error))
    if stop not in ("end", "calls"):
        problem = shipped_prompt("model/call_not_run", why=stop)
    return Call(id, name or "unnamed", arguments, problem)


def _arguments(text: str) -> Json:
    """Raises ValueError. Numbers that JSON storage would lose or refuse are kept as strings."""
    try:
        value = json.loads(
            text.strip() or "{}",
            strict=False,  # small models put real line breaks inside strings
            parse_constant=str,
            parse_int=lambda n: int(n) if len(n) <= 20 and abs(int(n)) < 2**63 else n,
            parse_float=lambda n: float(n) if math.isfinite(float(n)) else n,
        )
    except RecursionError:
        raise ValueError("too_deep") from None
    if not isinstance(value, dict):
        raise ValueError("not_object")
    if _deeper_than(value, _DEEPEST_ARGUMENTS):
        raise ValueError("too_deep")
    arguments: Json = well_formed(value)
    return arguments


def _deeper_than(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(item, depth - 1) for item in items)
