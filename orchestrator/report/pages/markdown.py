"""The little Markdown that a note is shown with."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Line:
    is_item: bool
    spans: list[str]  # every second one is code


@dataclass(frozen=True)
class Section:
    heading: str
    lines: list[Line] = field(default_factory=list)


def outline(note: str) -> list[Section]:
    """Headings, list items and code spans. No other Markdown: a note can link to nothing."""
    sections = [Section("")]
    fenced = False
    for line in filter(str.strip, note.splitlines()):
        if line.lstrip().startswith("```"):
            fenced = not fenced
        elif fenced:
            sections[-1].lines.append(Line(False, ["", line]))
        elif heading := re.fullmatch(r"#{1,6} +(.+)", line):
            sections.append(Section(heading[1]))
        else:
            text, is_item = re.subn(r"^[-*] +", "", line)
            sections[-1].lines.append(Line(bool(is_item), re.split(r"`([^`]+)`", text)))
    return [section for section in sections if section.heading or section.lines]
