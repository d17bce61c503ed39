"""A bound on the tokens in a request, and the features that would leave it without one."""

from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.agents.gateway import attachments
from orchestrator.agents.gateway.history import tools_of
from orchestrator.journal.state.raw_request import Item, decoded
from orchestrator.messages import Call, Reply
from orchestrator.models.wire import Json, encode

# Each has the provider read, write or fetch more than the request shows.
_UNBOUNDED_SETTINGS = (
    *("previous_response_id", "conversation", "prompt", "background", "mcp_servers"),
    *("container", "web_search_options", "models", "fallbacks", "compaction", "prediction"),
    *("plugins", "enable_search"),
)
# How the types of tools that an agent runs itself begin. Any other may run at the provider.
_OWN_TOOLS = (
    *("function", "custom", "namespace", "bash", "text_editor", "memory", "computer", "browser"),
    *("wait", "local_shell", "apply_patch"),
)


def weight(items: Sequence[Item]) -> int:
    """A bound on the tokens in part of a history: none is shorter than a byte."""
    total = sum(map(len, items))
    for item in items:
        for part in _parts(decoded(item)) if attachments.may_be_in(bytes(item)) else ():
            if tokens := attachments.tokens(part):
                total += tokens - len(encode(part))
    return total


def echoed(reply: Reply, items: Sequence[Item]) -> int:
    """How many bytes of these items only repeat a reply."""
    said: list[object] = [block.text for block in reply.blocks if not isinstance(block, Call)]
    said += [value for call in reply.calls for value in call.arguments.values()]
    sent = rest = encode(items)
    for words in (encode(text)[1:-1] for text in said if isinstance(text, str)):
        rest = rest.replace(words, b"", 1)
    return len(sent) - len(rest)


def unbounded(settings: Json, items: Sequence[Item]) -> str | None:
    """The first thing in a request whose cost cannot be told from the request, in words."""
    named = [*_in_settings(settings)]
    tools = (tool for tool in tools_of(settings, items) if isinstance(tool, dict))
    named += [f"the hosted tool {tool['type']}" for tool in tools if _is_hosted(tool)]
    for item in map(decoded, items):
        if item.get("type") == "compaction_trigger":
            named.append("compaction at the provider")
        if item.get("type") == "item_reference" or item.keys() - {"type"} == {"id"}:
            named.append("an item that is given by its id")
        if any(map(_is_linked_file, _parts(item))):
            named.append("a file that is given by its id or address")
    return named[0] if named else None


def _in_settings(settings: Json) -> Iterator[str]:
    off: tuple[object, ...] = (None, False, [], "")  # an empty map switches a feature on
    yield from (key for key in _UNBOUNDED_SETTINGS if settings.get(key) not in off)
    yield from (key for key in ("n", "best_of") if settings.get(key) not in (None, 1))
    if _field(settings, "thread", "type") == "continue":
        yield "a thread that the provider holds"
    if _field(settings, "multi_agent", "enabled"):
        yield "multi_agent"
    # The usage that a provider reports leaves its compactions out.
    edits = _field(settings, "context_management", "edits") or settings.get("context_management")
    for edit in edits if isinstance(edits, list) else ():
        if str(_field(edit, "type")).startswith("compact"):
            yield "compaction at the provider"


def _is_hosted(tool: Json) -> bool:
    kind = str(tool.get("type") or "custom")
    if kind == "shell":
        return _field(tool, "environment", "type") not in (None, "local")
    if kind == "tool_search":
        return tool.get("execution") != "client"
    return not kind.startswith(_OWN_TOOLS)


def _is_linked_file(part: Json) -> bool:
    if part.get("type") == "document":
        return _field(part, "source", "type") in ("url", "file")
    if part.get("type") == "input_file":
        return bool(part.get("file_id") or part.get("file_url"))
    return part.get("type") == "file" and bool(_field(part, "file", "file_id"))


def _parts(item: Json) -> Iterator[Json]:
    """Its content, and that of the results in it. The arguments of a call are only text."""
    for parts in (item.get("content"), item.get("output")):
        for part in parts if isinstance(parts, list) else ():
            if isinstance(part, dict):
                yield part
                yield from _parts(part)


def _field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
