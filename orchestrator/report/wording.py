"""A run's outcome in words, and a note's outline."""

import re
from dataclasses import dataclass, field

from orchestrator.journal import events as e
from orchestrator.journal.narration import REASONS

_VERBS = {"running": "is running", "interrupted": "paused"}


def outcome(state: e.State, reason: e.Reason | None) -> str:
    """What follows "The run"."""
    return _VERBS.get(state, state) + (f" because {REASONS[reason]}" if reason else "")


def gain(baseline: float | None, best: float | None) -> str:
    """As "21% higher" or "14x lower". Empty where a ratio would mean nothing."""
    if baseline is None or best is None or best == baseline or min(baseline, best) <= 0:
        return ""
    ratio = max(best, baseline) / min(best, baseline)
    size = (
        f"{ratio:,.1f}\N{MULTIPLICATION SIGN}"
        if ratio >= 2
        else f"{abs(best / baseline - 1) * 100:.3g}%"
    )
    return f"{size} {'higher' if best > baseline else 'lower'}"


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
    sections, fenced = [Section("")], False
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
