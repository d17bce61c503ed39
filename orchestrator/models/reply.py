"""From the pieces of a stream to a Reply that can be stored, run and sent back."""

import json
import math
import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from orchestrator.messages import Block, Call, Message, Reply, Stop, Text, Thinking
from orchestrator.models.wire import Json, well_formed
from orchestrator.support.templates import message

_DEEPEST_ARGUMENTS = 50


@dataclass
class RawCall:
    """A call as it arrived. Any part may be missing or broken."""

    id: str = ""
    name: str = ""
    arguments: str = ""
    attached: Json = field(default_factory=dict)


RawBlock = Text | Thinking | RawCall


def call_ids(history: Sequence[Message]) -> set[str]:
    replies = (past for past in history if isinstance(past, Reply))
    return {block.id for reply in replies for block in reply.blocks if isinstance(block, Call)}


def unique_id(id: str, taken: set[str]) -> str:
    """`id`, or a new one if it is missing or repeated. The result is added to `taken`."""
    if not id.strip() or id in taken:
        id = f"call_{uuid.uuid4().hex[:24]}"
    taken.add(id)
    return id


def build_reply(
    raw_blocks: Iterable[RawBlock], stop: Stop, history: Sequence[Message], origin: str = ""
) -> Reply:
    """`origin` names the provider, and is kept if the reply holds anything for it alone."""
    taken = call_ids(history)
    blocks: list[Block] = []
    for raw in raw_blocks:
        if isinstance(raw, Text):
            blocks.append(Text(well_formed(raw.text), well_formed(raw.attached)))
        elif isinstance(raw, Thinking):
            blocks.append(Thinking(well_formed(raw.native)))
        else:
            blocks.append(_call(raw, stop, taken))
    calls = [block for block in blocks if isinstance(block, Call)]
    if stop == "calls" and not calls:
        stop = "end"
    elif stop == "end" and any(call.problem is None for call in calls):
        stop = "calls"  # some servers finish every reply with "stop"
    kept = replayable(Reply(tuple(blocks), stop)).blocks
    is_bound = any(isinstance(block, Thinking) or block.attached for block in kept)
    return Reply(kept, stop, origin if is_bound else "")


def replayable(reply: Reply) -> Reply:
    """The reply without what an API refuses to take back: blank text, and thinking at the end."""
    # Blank text with an attachment may be the item that the reasoning before it is tied to.
    blocks = [b for b in reply.blocks if not isinstance(b, Text) or b.text.strip() or b.attached]
    while blocks and not isinstance(last := blocks[-1], Call):
        if isinstance(last, Text) and last.text.strip():
            break
        blocks.pop()
    if len(blocks) == len(reply.blocks):
        return reply
    return Reply(tuple(blocks), reply.stop, reply.origin)


def _call(raw: RawCall, stop: Stop, taken: set[str]) -> Call:
    id = unique_id(well_formed(raw.id), taken)
    # An API checks the names in a replayed call, though it may have let the model write anything.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", raw.name.strip())[:64]
    problem = None if name else message("model", "call_not_run", why="unnamed")
    try:
        arguments = _arguments(raw.arguments)
    except ValueError as error:
        arguments = {}
        problem = message("model", "bad_arguments", error=str(error))
    if stop not in ("end", "calls"):
        problem = message("model", "call_not_run", why=stop)
    return Call(id, name or "unnamed", arguments, problem, well_formed(raw.attached))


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
