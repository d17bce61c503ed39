"""From the pieces of a stream to a Reply that can be stored, run and sent back."""

import json
import math
import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestrator.messages import Block, Call, Message, Reply, Stop, Text, Thinking
from orchestrator.models.base import Completion, ModelRequest, Progress
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.failures import outage
from orchestrator.models.wire import Json, replayable, well_formed

_DEEPEST_ARGUMENTS = 50

_CUT_OFF = "This call was not run, because your reply was cut off at {}. {}"
_WHY_NOT_RUN: dict[Stop, str] = {
    "length": _CUT_OFF.format("its length limit", "Make it again, in smaller parts if it is long."),
    "window": _CUT_OFF.format("the end of the context window", "Nothing was changed."),
    "pause": "This call was not run, because the provider paused your reply. Make it again.",
    "refusal": "This call was not run, because the provider stopped your reply as a refusal.",
    "invalid": "This call was not run, because the provider discarded your reply. Make it again.",
}


@dataclass
class DraftCall:
    """A call as it arrived. Any part may be missing or broken."""

    id: str = ""
    name: str = ""
    arguments: str = ""


Draft = Text | Thinking | DraftCall


class StreamReader(Protocol):
    """Gathers a stream's events."""

    @property
    def stop(self) -> Stop | None:
        """None until the reply is complete."""

    def take(self, event: Json) -> None: ...

    def drafts(self) -> Iterable[Draft]: ...


def completed(
    reader: StreamReader, endpoint: Endpoint, request: ModelRequest, progress: Progress
) -> Completion:
    """What a stream that has ended came to. Raises Unavailable if it ended too soon."""
    if reader.stop is None:
        raise outage(endpoint, "ended its stream before the reply was complete")
    return Completion(finish(reader.drafts(), reader.stop, request.messages), progress.usage)


def finish(drafts: Iterable[Draft], stop: Stop, history: Sequence[Message]) -> Reply:
    taken = {call.id for past in history if isinstance(past, Reply) for call in past.calls}
    blocks: list[Block] = []
    for draft in drafts:
        if isinstance(draft, Text):
            blocks.append(Text(well_formed(draft.text)))
        elif isinstance(draft, Thinking):
            blocks.append(Thinking(well_formed(draft.native)))
        else:
            blocks.append(call := _call(draft, stop, taken))
            taken.add(call.id)
    calls = [block for block in blocks if isinstance(block, Call)]
    if stop == "calls" and not calls:
        stop = "end"
    elif stop == "end" and any(call.problem is None for call in calls):
        stop = "calls"  # some servers finish every reply with "stop"
    return replayable(Reply(tuple(blocks), stop))


def _call(draft: DraftCall, stop: Stop, taken: set[str]) -> Call:
    id = well_formed(draft.id)
    if not id.strip() or id in taken:
        id = f"call_{uuid.uuid4().hex[:24]}"
    # An API checks the names in a replayed call, though it may have let the model write anything.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", draft.name.strip())[:64]
    problem = None if name else "This call was not run, because it names no tool. Make it again."
    try:
        arguments = _arguments(draft.arguments)
    except ValueError as error:
        arguments = {}
        problem = (
            f"This call was not run, because its arguments were not one JSON object ({error}). "
            "They are shown as {} here. Make it again with valid JSON."
        )
    return Call(id, name or "unnamed", arguments, _WHY_NOT_RUN.get(stop, problem))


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
        raise ValueError("they are nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("they are another kind of JSON value")
    if _deeper_than(value, _DEEPEST_ARGUMENTS):
        raise ValueError("they are nested too deeply")
    arguments: Json = well_formed(value)
    return arguments


def _deeper_than(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(item, depth - 1) for item in items)
