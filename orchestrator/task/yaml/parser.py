"""YAML text as parser events, and a syntax error as advice. The only module that needs ruamel."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import Reader

from orchestrator.task.load.problems import HOW_TO_QUOTE, refusal
from orchestrator.task.sections.types import ODD_SPACES

MIXED_INDENT = "tabs and spaces are mixed in the indentation; indent with spaces only"

# The line and paragraph separators are ordinary text since YAML 1.2, but not to ruamel.
_SEEN_AS = dict.fromkeys("\t" + ODD_SPACES, " ") | dict.fromkeys("\u2028\u2029", "x")
_NO_SPACE = r"\s*[\w-]+:[^\s/]"


@dataclass(frozen=True)
class YamlEvent:
    """One event from the YAML parser, with its position in the text."""

    kind: str  # Scalar, Alias, MappingStart, SequenceEnd, DocumentStart and so on
    line: int  # from 1
    start: int
    end: int
    text: str
    plain: bool  # a scalar with neither quotes nor a | or >
    flow: bool  # a collection in brackets
    anchor: str | None
    tag: str | None


class _LenientReader(Reader):
    """Lets tabs and non-breaking spaces indent and separate, while values keep theirs.

    The scanner finds structure with `peek`, and copies values out by another method.
    """

    def peek(self, index: int = 0) -> str:
        char: str = super().peek(index)
        return _SEEN_AS.get(char, char)


def events(text: str, label: Callable[[int], str]) -> Iterator[YamlEvent]:
    """`label` names a line. Raises InputError."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Reader = _LenientReader
    line = 1
    try:
        for event in yaml.parse(text):
            line = event.start_mark.line + 1
            yield YamlEvent(
                kind=type(event).__name__.removesuffix("Event"),
                line=line,
                start=event.start_mark.index,
                end=event.end_mark.index,
                text=getattr(event, "value", ""),
                plain=not getattr(event, "style", None),
                flow=bool(getattr(event, "flow_style", False)),
                anchor=getattr(event, "anchor", None),
                tag=getattr(event, "tag", None),
            )
    except MarkedYAMLError as error:
        lines = text.split("\n")
        index, advice = _advice(error, lines)
        key = re.match(r"\s*([\w-]+):", lines[index])
        raise refusal(label(index + 1), (key[1],) if key else (), advice) from None
    except (ValueError, OverflowError, AssertionError):
        # ruamel does not wrap these: an escape beyond Unicode, or a version that it does not know.
        advice = "an escape or a %YAML line here is not valid; remove it, or use 'single quotes'"
        raise refusal(label(line), (), advice) from None


def indents_disagree(line: str, other: str) -> bool:
    """Whether it depends on the width of a tab which of two lines is indented further."""
    tabs = (
        [char == "\t" for char in text[: len(text) - len(text.lstrip())]] for text in (line, other)
    )
    return any(a != b for a, b in zip(*tabs, strict=False))


def _advice(error: MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    """The index of the line to look at, and what to do there."""
    cause = str(error.problem)
    context = str(error.context)
    mark = error.problem_mark or error.context_mark
    at = min(mark.line, len(lines) - 1)
    began = error.context_mark.line if error.context_mark else at
    above = next((n for n in reversed(range(at)) if lines[n].strip()[:1] not in "#"), at)
    if "escape" in cause:
        return at, (
            'in "double quotes" a backslash starts an escape; '
            "put a regular expression or a path in 'single quotes'"
        )
    if "quoted scalar" in context:
        return began, "the quote that opens here is never closed; close it"
    if "flow" in context:
        return began, (
            "the { or [ here is not closed, or what it holds is not separated by commas; "
            f"fix that or, if it is text, {HOW_TO_QUOTE}"
        )
    if "simple key" in context:
        return began, (
            "this line is not `key: value`; put a colon and a space after the key or, "
            "if it continues the text above, indent it"
        )
    if indents_disagree(lines[at], lines[above]):
        return at, MIXED_INDENT
    before = lines[at][: mark.column]
    if "mapping values" in cause:
        if re.search(r":\s", before):
            return at, f"a colon inside this value reads as another key; {HOW_TO_QUOTE}"
        if re.match(_NO_SPACE, lines[above]):
            return above, "the colon needs a space after it"
        return at, (
            "this key does not fit under the line above; line it up with its neighbours or, "
            "if it continues a text, put that text under a |"
        )
    if not before.strip() and "<block end>" in cause:
        return at, "this line does not line up with those above; check its indentation"
    return at, f"YAML cannot read this ({cause}); if it is text, {HOW_TO_QUOTE}"
