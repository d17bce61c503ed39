"""Makes text from agents and commands safe to show, and bounds it."""

import re
from collections.abc import Sequence

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_GAP = re.compile(rb"\n\[\.{3} (\d[\d,]{0,20}) bytes cut[^\n]{0,300} \.{3}\]\n")


def printable(text: str) -> str:
    """Without terminal escapes or control characters, other than tab and newline."""
    return _CONTROLS.sub("\ufffd", re.sub(r"\r\n?", "\n", _ESCAPES.sub("", text)))


def one_line(text: str, limit: int = 100) -> str:
    line = " ".join(printable(text[: limit * 20]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def clip(text: str, limit: int) -> str:
    """At most about `limit` bytes: the start and the end, and what was cut between them."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return text
    half = max(limit // 2, 1)
    head = data[:half].decode(errors="ignore")
    tail = data[-half:].decode(errors="ignore")
    cut = len(data) - 2 * half
    for gap in _GAP.finditer(data, half, len(data) - half):  # the text may have been cut before
        cut += int(gap[1].replace(b",", b"")) - len(gap[0])
    return f"{head}\n[... {cut:,} bytes cut ...]\n{tail}"


def first_few(names: Sequence[str], most: int = 8) -> str:
    """A list for a message, as in `a, b and 3 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(one_line, names[:most])) + more


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
