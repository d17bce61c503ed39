"""The shape of a note: parsing, bounding and writing its sections."""

import re
from collections.abc import Sequence

from orchestrator.text import printable, size

PERSON = "From the researcher"
BYTES_PER_TOKEN = 4  # of prose

Sections = dict[str, str]

_OTHER = re.compile(rf"\s*(##\s|(#+\s*|\*\*)(next steps|measured|{PERSON})\b)", re.IGNORECASE)


def parse(text: str, headings: Sequence[str]) -> Sections:
    """The sections that were asked for. All else goes, such as a forgery of the measured lines."""
    known = {heading.lower(): heading for heading in headings}
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    ours = re.compile(rf"\s*(?:#+\s*\**|\*\*)(?:\d\.\s*)?({names})\b(.*)", re.IGNORECASE)
    fenced = re.fullmatch(r"\s*```\w*\n(.*)\n```\s*", text, re.DOTALL)
    lines: dict[str, list[str]] = {}
    current: list[str] = []
    for line in printable(fenced[1] if fenced else text).splitlines():
        if heading := ours.fullmatch(line):
            current = lines.setdefault(known[heading[1].lower()], [])
            current.append(heading[2].partition(":")[2].lstrip("* "))
        elif _OTHER.match(line):
            current = []
        else:
            current.append(line)
    return {name: body for name in headings if (body := "\n".join(lines.get(name, [])).strip())}


def write(sections: Sections) -> str:
    return "\n\n".join(f"## {heading}\n{body}" for heading, body in sections.items() if body)


def fits(sections: Sections, max_tokens: int) -> bool:
    return size(write(sections)) <= max_tokens * BYTES_PER_TOKEN


def trim(sections: Sections, max_tokens: int) -> Sections:
    """Shorten the longest sections until the note fits, so that none is lost whole."""
    if fits(sections, max_tokens):
        return sections
    room = max_tokens * BYTES_PER_TOKEN - size(write(dict.fromkeys(sections, ".")))
    count = len(sections)
    trimmed = dict(sections)
    for heading in sorted(sections, key=lambda name: size(sections[name])):
        trimmed[heading] = _shorten(sections[heading], room // count)
        room, count = room - size(trimmed[heading]), count - 1
    return trimmed


def _shorten(text: str, limit: int) -> str:
    mark = " [cut]"
    if size(text) <= limit:
        return text
    return text.encode()[: max(limit - len(mark), 0)].decode(errors="ignore").rstrip() + mark


def words_for(max_tokens: int) -> int:
    """What to ask for. Notes are dense with names and numbers, which take more tokens."""
    return max_tokens // 2
