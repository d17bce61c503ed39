"""Reads any agent's tool calls and results. Tools are told apart mostly by their arguments."""

import re
from collections.abc import Mapping
from typing import Any

from orchestrator.journal.state.thread import without_footer
from orchestrator.messages import Call
from orchestrator.signals.parse import edits
from orchestrator.signals.parse.shell import Intent, is_log, of_command

_COMMAND = ("command", "cmd", "keystrokes", "chars")
_PATH = ("path", "file_path", "notebook_path")
_OLD = ("old_text", "old_string", "oldText", "old_str")
_NEW = ("new_text", "new_string", "newText", "new_str", "content", "file_text")
_ASIDES = ("description", "timeout")  # they do not change what a call does

_WAITING_TOOLS = ("bashoutput", "taskoutput", "monitor", "sleep", "wait", "wait_agent")
_READING_TOOLS = ("read", "read_file", "grep", "glob", "ls", "find", "view")
_DELEGATING_TOOLS = ("task", "agent", "delegate", "spawn_agent")

# What differs between two runs of one command that mean the same.
_INCIDENTAL = re.compile(
    r" in [\d.]+ ?m?s\b"  # test runners
    r"|Chunk ID: \w+|Wall time: [\d.]+|\"duration_seconds\": ?[\d.]+"  # Codex
    r"|Full output(?::| saved to:) \S+"  # Pi, Claude Code
)
_SPILL = " bytes cut; all of it is in "
_EDGE = 300  # all of these are this near to a result's start or end


def _text(arguments: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((arguments[key] for key in keys if isinstance(arguments.get(key), str)), None)


def of_call(call: Call) -> Intent:
    name = call.name.lower()
    arguments = call.arguments
    path = _text(arguments, _PATH)
    command = _command(arguments)
    if command is not None and path is None and name != "apply_patch":
        intent = of_command(command)
        intent.starts_job |= arguments.get("run_in_background") is True
        if not command.strip():  # how an agent at a terminal waits for more output
            intent.kind = "wait"
        return intent

    asked = [(key, value) for key, value in sorted(arguments.items()) if key not in _ASIDES]
    key = hash((name, *((k, v if isinstance(v, str) else repr(v)) for k, v in asked)))
    intent = Intent("other", f"{call.name} {path or ''}", key)
    if name == "apply_patch":
        intent.changes = edits.patched(_text(arguments, ("input", "patch", "command")) or "")
    elif name in _WAITING_TOOLS:
        intent.kind = "wait"
    elif name in _READING_TOOLS or command == "view":
        intent.kind = "read_log" if path and is_log(path) else "read"
    elif name in _DELEGATING_TOOLS:
        intent.kind = "run"
    elif path:
        intent.changes = _changes(path, arguments)
    else:
        intent.kind = "unknown"
    return intent


def _command(arguments: Mapping[str, Any]) -> str | None:
    match arguments.get("command"):
        case [_, "-c" | "-lc", str(script)]:
            return script
        case list(words):
            return " ".join(map(str, words))
    return _text(arguments, _COMMAND)


def _changes(path: str, arguments: Mapping[str, Any]) -> list[edits.Change]:
    several = arguments.get("edits")
    given = several if isinstance(several, list) else [arguments]
    parts = [part for part in given if isinstance(part, dict) and _text(part, _NEW) is not None]
    if not parts:
        return []
    old, new = ("\n".join(_text(part, keys) or "" for part in parts) for keys in (_OLD, _NEW))
    return [edits.replaced(path, old, new) if old else edits.rewritten(path, new)]


def fingerprint(result: str) -> int:
    """The same for results that differ only in footers, timings and temporary names."""
    result = result[:-_EDGE] + without_footer(result[-_EDGE:])
    start, spill, rest = result.partition(_SPILL)
    if spill:
        result = start + rest.partition("\n")[2]
    if len(result) <= 2 * _EDGE:
        return hash(_INCIDENTAL.sub("", result))
    head, tail = (_INCIDENTAL.sub("", edge) for edge in (result[:_EDGE], result[-_EDGE:]))
    return hash(head + result[_EDGE:-_EDGE] + tail)
