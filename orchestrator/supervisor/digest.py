"""A bounded log of what a conversation did, for a reader who was not there."""

import json
import re
from collections.abc import Sequence

from orchestrator.journal.state.run import RunState
from orchestrator.journal.state.thread import BYTES_PER_TOKEN, Thread
from orchestrator.messages import Message, Prompt, Result
from orchestrator.meter.sizes import sizes
from orchestrator.support.text import clip, size

LONGEST = 60_000  # bytes
_SHORTEST_ENTRY = 200


def readable_bytes(state: RunState, thread: Thread, overflowed: bool) -> int:
    """How long a digest a fresh thread can take."""
    # With the window unknown, the last request that went through is all that is known to fit.
    known = filter(None, [sizes(state).window, overflowed and thread.context])
    return min(min(known, default=LONGEST) * BYTES_PER_TOKEN // 3, LONGEST)


def digest(messages: Sequence[Message], limit: int) -> str:
    """Thinking is left out: providers refuse requests to retell it."""
    entries = [entry for message in messages for entry in _entries(message)]
    each = max(limit // max(len(entries), 1), _SHORTEST_ENTRY)
    kept: list[str] = []
    for entry in reversed(entries):
        entry = clip(entry, each - 50)
        if (limit := limit - size(entry) - 1) < 0:
            kept.append(f"[{len(entries) - len(kept)} earlier entries left out]")
            break
        kept.append(entry)
    return "\n".join(reversed(kept))


def _entries(message: Message) -> list[str]:
    if isinstance(message, Result):
        return [f"result: {message.text}"]
    if isinstance(message, Prompt):
        return re.findall(r"<summary>.*</summary>", message.text, re.DOTALL)
    calls = [
        f"{call.name}: {call.arguments.get('command') or json.dumps(call.arguments)}"
        for call in message.calls
    ]
    return [f"said: {message.text}", *calls] if message.text else calls
