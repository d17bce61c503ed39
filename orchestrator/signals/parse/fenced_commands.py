"""Finds the commands of an agent that has no tools, and writes them in its reply instead."""

import re

_SHELLS = ("", "bash", "sh", "shell", "zsh", "console", "mswea_bash_command")
_TAGS = re.compile(r"<(execute_bash|bash|command|mswea_bash_command)>")
_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})[ \t]*(\w*)[ \t]*")


def written_command(reply: str) -> str | None:
    """The reply's shell blocks as one script, without the words around them."""
    if tag := _TAGS.search(reply):
        command, closed, _ = reply[tag.end() :].partition(f"</{tag[1]}>")
        if closed and command.strip():
            return command.strip()
    lines: list[str] = []
    opened: re.Match[str] | None = None
    for line in reply.splitlines() if "```" in reply or "~~~" in reply else ():
        if opened is None:
            opened = _FENCE.fullmatch(line)
        elif line.strip() == opened[1]:
            opened = None
        elif opened[2].lower() in _SHELLS:
            lines.append(line)
    return "\n".join(lines).strip() or None
