"""The shape of a note: parsing, bounding and writing its sections."""

import re
from collections.abc import Sequence

from orchestrator.support.text import printable, size

PERSON = "From the researcher"
_PROSE_BYTES_PER_TOKEN = 4

Sections = dict[str, str]

_MARKED = re.compile(r" {0,3}(#{1,4}) +\**(?:\d\. *)?(.*?)\** *(?::\** *(.*))?")
_BOLD = re.compile(r" {0,3}(\*\*)(?:\d\. *)?([^*:]+)(?:\*\*|:\*\* *(.*)|\*\*: *(.*))")
_UNWANTED = ("next steps", "measured", PERSON.lower())


def parse(text: str, headings: Sequence[str]) -> Sections:
    """The sections that were asked for. All else goes, such as a forgery of the measured lines."""
    fenced = re.fullmatch(r"\s*```\w*\n(.*)\n```\s*", text, re.DOTALL)
    text = printable(fenced[1] if fenced else text)
    # Bold words head a section only where there are no proper headings.
    marked = _split(text, headings, (_MARKED,))
    return marked if len(marked) == len(headings) else _split(text, headings, (_MARKED, _BOLD))


def _split(text: str, headings: Sequence[str], forms: Sequence[re.Pattern[str]]) -> Sections:
    lines: dict[str, list[str]] = {}
    current: list[str] = []
    for line in map(str.rstrip, text.splitlines()):
        found = next(filter(None, (form.fullmatch(line) for form in forms)), None)
        title = found[2].lower() if found else ""
        begun = (h for h in headings if re.match(rf"{re.escape(h.lower())}(?!\w)", title))
        name = max(begun, key=len, default=None)
        # Inside a section, `### Performance of X` or a shell's `# comment` is just text.
        if found and name and (found[1] == "##" or title == name.lower() or not lines):
            current = lines.setdefault(name, [])
            current += filter(None, found.groups()[2:])
        elif found and (found[1] == "##" or title in _UNWANTED):
            current = []
        else:
            current.append(line)
    return {name: body for name in headings if (body := "\n".join(lines.get(name, [])).strip())}


def write(sections: Sections) -> str:
    return "\n\n".join(f"## {heading}\n{body}" for heading, body in sections.items() if body)


def fits(sections: Sections, max_tokens: int) -> bool:
    return size(write(sections)) <= max_tokens * _PROSE_BYTES_PER_TOKEN


def trim(sections: Sections, max_tokens: int) -> Sections:
    """Shorten the longest sections until the note fits, so that none is lost whole."""
    if fits(sections, max_tokens):
        return sections
    room = max_tokens * _PROSE_BYTES_PER_TOKEN - size(write(dict.fromkeys(sections, ".")))
    count = len(sections)
    trimmed = dict(sections)
    for heading in sorted(sections, key=lambda name: size(sections[name])):
        trimmed[heading] = _shorten(sections[heading], room // count)
        room = room - size(trimmed[heading])
        count = count - 1
    return trimmed


def _shorten(text: str, limit: int) -> str:
    mark = " [cut]"
    if size(text) <= limit:
        return text
    return text.encode()[: max(limit - len(mark), 0)].decode(errors="ignore").rstrip() + mark


def words_for(max_tokens: int) -> int:
    """What to ask for. Notes are dense with names and numbers, which take more tokens."""
    return max_tokens // 2
