"""YAML as dicts and lists of located Scalars. Nothing is typed here: the schema does that."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.task.load.problems import HOW_TO_QUOTE, KeyPath, Problems, refusal
from orchestrator.task.sections.types import NULLS, ODD_SPACES, Scalar, ValueOrigin, unwritable
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.limits import MAX_CHARACTERS, MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES

if TYPE_CHECKING:
    from orchestrator.task.yaml.parser import YamlEvent

Tree = dict[Any, Any]

# These say no more than the value does. Any other tag is text that began with a `!`.
_PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")
_CURLY_QUOTES = {
    "\u201c": "\u201d",
    "\u2018": "\u2019",
    "\u201e": "\u201c",
    "\u201d": "\u201d",
    "\u00ab": "\u00bb",
}
_ZERO_WIDTH = "\u200b\u2060\ufeff"
_COMMENT = re.compile(r"[^\S\n]+#.*")
_COLON = re.compile(r"\s*:")


def read_file(path: Path, problems: Problems) -> Tree:
    """Raises InputError where reading cannot go on, and adds lesser faults to `problems`."""
    text = _unfenced(read_text(path, MAX_FILE_BYTES), path)
    folder = path.absolute().parent
    tree = _Builder(text, lambda line: ValueOrigin(f"{path}:{line}", folder), problems).document(())
    if tree is not None and not isinstance(tree, dict):
        raise refusal(
            f"{path}:1", (), "this is not a task; write `key: value` lines, such as `goal: ...`"
        )
    return tree or {}


def read_value(text: str, origin: ValueOrigin, path: KeyPath, problems: Problems) -> Any:
    """The value of the key `path`, written on its own."""
    return _Builder(text, lambda _: origin, problems).document(path)


def _unfenced(text: str, path: Path) -> str:
    """Blank out a Markdown fence round the file, so that lines keep their numbers."""
    lines = text.split("\n")
    fences = [n for n, line in enumerate(lines) if re.fullmatch(r"(`{3,}|~{3,})[\w\s.-]*", line)]
    if not fences:
        return text
    first = fences[0]
    last = fences[-1] if len(fences) > 1 else len(lines)
    for n, line in enumerate(lines):
        if not first <= n <= last and line.strip()[:1] not in "#":
            raise refusal(
                f"{path}:{n + 1}",
                (),
                f"this is outside the Markdown fence of line {first + 1}; keep only the YAML or, "
                "if the fence is part of a text, indent it with that text",
            )
    return "\n".join(line if first < n < last else "" for n, line in enumerate(lines))


class _Builder:
    def __init__(self, text: str, origin: Callable[[int], ValueOrigin], problems: Problems) -> None:
        from orchestrator.task.yaml import parser  # commands that read no YAML do not load ruamel

        self._syntax = parser
        self._text = text
        self._lines = text.split("\n")
        self._origin = origin
        self._problems = problems
        self._events = parser.events(text, lambda line: origin(line).label)
        self._anchors: dict[str, Any] = {}
        self._unused_anchors: dict[str, tuple[YamlEvent, KeyPath]] = {}
        self._values = self._characters = 0
        self._last_key_line = ""

    def document(self, path: KeyPath) -> Any:
        tree = None
        for event in self._events:
            if event.kind != "DocumentStart":
                continue
            value = self._value(next(self._events), path)
            if tree is None:
                tree = value
            elif value is not None:
                message = "a second document starts here; remove the ---, or keep one task a file"
                raise refusal(self._label(event), (), message)
        for name, (event, where) in self._unused_anchors.items():
            self._fault(event, where, f"&{name} reads as an anchor and is dropped; {HOW_TO_QUOTE}")
        return tree

    def _value(self, event: "YamlEvent", path: KeyPath) -> Any:
        if event.kind == "Alias":
            return self._alias(event, path)
        self._count(event, path, event.text)
        if event.tag and not _PLAIN_TAG.fullmatch(event.tag):
            self._fault(event, path, f"a leading ! reads as a YAML tag; {HOW_TO_QUOTE}")
        value: Any
        if event.kind == "MappingStart":
            value = self._map(event, path)
        elif event.kind == "SequenceStart":
            value = self._list(path)
        else:
            value = self._scalar(event, path)
            if not value.quoted and value in NULLS:
                value = None
            if event.anchor and event.plain and " " in event.text:
                self._unused_anchors[event.anchor] = event, path
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _scalar(self, event: "YamlEvent", path: KeyPath) -> Scalar:
        text = event.text
        quoted = not event.plain or str(event.tag).endswith(":str")
        if event.plain:
            text = re.sub(f"[{ODD_SPACES}]", " ", text).strip(_ZERO_WIDTH)
            if closing := _CURLY_QUOTES.get(text[:1]):
                if closing not in text[1:]:
                    self._fault(
                        event, path, "curly quotes do not quote in YAML; use 'straight' ones"
                    )
                elif text.endswith(closing) and text[0] not in text[1:-1]:
                    text = text[1:-1]
                    quoted = True
        else:
            # JSON spells a character beyond U+FFFF as two escapes.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if found := unwritable(text):
            self._fault(
                event,
                path,
                f'a backslash in "double quotes" made U+{ord(found[0]):04X}, which is not text; '
                "to keep the backslash, use 'single quotes'",
            )
        comment = _COMMENT.match(self._text, event.end) if event.plain else None
        return Scalar(text, self._origin(event.line), quoted, comment[0] if comment else "")

    def _list(self, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        while (event := next(self._events)).kind != "SequenceEnd":
            where = (*path, len(items))
            self._check_indent(event, where)
            if event.plain and re.search(r"\n[^\S\n]*-\s", self._text[event.start : event.end]):
                message = "the next item is indented further, so it joins this one; line them up"
                self._fault(event, where, message)
            items.append(self._value(event, where))
        return items

    def _map(self, opening: "YamlEvent", path: KeyPath) -> Tree:
        own: Tree = {}
        inherited: Tree = {}
        lines: dict[str, int] = {}
        last: Scalar | None = None
        while (event := next(self._events)).kind != "MappingEnd":
            if event.kind != "Scalar":
                message = f"text that starts with a bracket or * reads as YAML; {HOW_TO_QUOTE}"
                raise refusal(self._label(event), path, message)
            key = self._scalar(event, path)
            where = (*path, key)
            self._count(event, path, key)
            self._check_indent(event, where)
            value = self._value(next(self._events), where)
            if opening.flow and not _COLON.match(self._text, event.end):
                self._rejoin(own, last, event, path)
            elif key == "<<" and not key.quoted:
                inherited = self._merged(value, event, where) | inherited
            elif key in own:
                message = f"this is also set on line {lines[key]}; keep one of the two"
                self._fault(event, where, message)
            else:
                own[key] = value
                lines[key] = event.line
                last = key
        return own | {key: value for key, value in inherited.items() if key not in own}

    def _rejoin(self, tree: Tree, last: Scalar | None, event: "YamlEvent", path: KeyPath) -> None:
        """Between braces a comma ends a value, so `{tokens: 200,000}` has a key of `000`."""
        before = tree.get(last)
        joint = self._text[max(event.start - 2, 0) : event.start + 1]
        if isinstance(before, Scalar) and re.fullmatch(r"\d,\d", joint):
            tree[last] = Scalar(f"{before},{event.text}", before.origin)
        elif re.match(r"[\w-]+:", event.text):
            self._fault(
                event, (*path, event.text.split(":")[0]), "the colon needs a space after it"
            )
        else:
            self._fault(
                event,
                path,
                f"{event.text!r} stands between braces with no value; write `key: value` or, "
                "if it is part of a text, put that text in 'single quotes'",
            )

    def _merged(self, value: Any, event: "YamlEvent", path: KeyPath) -> Tree:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            self._fault(event, path, "only maps can be merged; write <<: *name for a map's &name")
            return {}
        return {key: item for source in reversed(sources) for key, item in source.items()}

    def _alias(self, event: "YamlEvent", path: KeyPath) -> Any:
        name = str(event.anchor)
        if name not in self._anchors:
            message = (
                f"*{name} reads as an alias, but no &{name} is complete above; if it is text, "
            )
            raise refusal(self._label(event), path, message + HOW_TO_QUOTE)
        self._unused_anchors.pop(name, None)
        self._count_again(self._anchors[name], event, path)
        return self._anchors[name]

    def _count_again(self, value: Any, event: "YamlEvent", path: KeyPath) -> None:
        self._count(event, path, value if isinstance(value, str) else "")
        if isinstance(value, dict | list):
            for child in [*value, *value.values()] if isinstance(value, dict) else value:
                self._count_again(child, event, (*path, 0))

    def _count(self, event: "YamlEvent", path: KeyPath, text: str) -> None:
        self._values += 1
        self._characters += len(text)
        for amount, limit, what in [
            (len(path), MAX_DEPTH, "levels of nesting"),
            (self._values, MAX_VALUES, "keys and values"),
            (self._characters, MAX_CHARACTERS, "characters"),
        ]:
            if amount > limit:
                message = f"over the limit of {limit:,} {what}, aliases included; simplify the file"
                raise refusal(self._label(event), path[:1], message)

    def _check_indent(self, event: "YamlEvent", path: KeyPath) -> None:
        line = self._lines[min(event.line, len(self._lines)) - 1]
        if line is not self._last_key_line:
            if self._syntax.indents_disagree(line, self._last_key_line):
                raise refusal(self._label(event), path[-1:], self._syntax.MIXED_INDENT)
            self._last_key_line = line

    def _label(self, event: "YamlEvent") -> str:
        return self._origin(event.line).label

    def _fault(self, event: "YamlEvent", path: KeyPath, message: str) -> None:
        self._problems.add(self._label(event), path, message)
