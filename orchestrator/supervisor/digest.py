"""A bounded log of what a conversation did, for a reader who was not there."""

import json
from collections.abc import Sequence

from orchestrator.records import Message, Reply, Result
from orchestrator.text import clip, size

_SHORTEST_ENTRY = 200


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
    if not isinstance(message, Reply):
        return []
    calls = [
        f"{call.name}: {call.arguments.get('command') or json.dumps(call.arguments)}"
        for call in message.calls
    ]
    return [f"said: {message.text}", *calls] if message.text else calls
