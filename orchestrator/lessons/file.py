"""A lesson as a Markdown file with front matter, which people edit too."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from orchestrator.errors import InputError
from orchestrator.lessons.lesson import Lesson
from orchestrator.task.load.problems import Problems, either, refusal
from orchestrator.task.sections.types import ValueOrigin
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.read import read_value
from orchestrator.task.yaml.write import yaml_lines

MOST_BYTES = 64 * 1024
_PARTS = re.compile(r"\s*-{3,}[^\S\n]*\n(.*?)^[^\S\n]?-{3,}[^\S\n]*$(.*)", re.DOTALL | re.MULTILINE)
_KEYS = [key for key in Lesson.model_fields if key != "text"]


def read_lesson(path: Path) -> Lesson:
    """Raises InputError, which names the file and what is wrong with it."""
    return _parse(path, *_split(path))


def _parse(path: Path, header: str, text: str) -> Lesson:
    problems = Problems()
    found = read_value(header, ValueOrigin(str(path), path.parent), (), problems) or {}
    problems.raise_if_any()
    if not isinstance(found, dict):
        raise refusal(str(path), (), "between the `---` lines, write lines such as `kind: fact`")
    fields = {key.lower(): value for key, value in found.items() if value is not None}
    if unknown := next((key for key in fields if key not in _KEYS), None):
        raise refusal(str(path), (unknown,), f"a lesson has no such key; use {either(_KEYS)}")
    if not text.strip():
        raise refusal(str(path), (), "this has no text; write the lesson below the second `---`")
    try:
        # Through JSON, so that no value keeps the place where it was written.
        return Lesson.model_validate(
            {"id": "-".join(path.stem.split()), **json.loads(json.dumps(fields)), "text": text}
        )
    except ValidationError as error:
        raise invalid(str(path), error) from None


def invalid(label: str, error: ValidationError) -> InputError:
    first = error.errors()[0]
    reason = first["msg"].removeprefix("Value error, ").replace("Input should be", "this must be")
    return refusal(label, first["loc"], reason)


def as_markdown(lesson: Lesson) -> str:
    data = lesson.model_dump(mode="json")
    header = "".join(line for key in _KEYS for line in _entry(key, data[key]))
    return f"---\n{header}---\n\n{lesson.text}\n"


def edited(path: Path, lesson: Lesson, keys: Iterable[str]) -> str:
    """The file with these keys as in `lesson`. A person's comments and order of keys are kept."""
    header, text = _split(path)
    data = lesson.model_dump(mode="json")
    for key in keys:
        entry = "".join(_entry(key, data[key]))
        old = re.search(rf"(?im)^{key}[^\S\n]*:.*\n(?:(?:[^\S\n]|-\s).*\n)*", header)
        header = header[: old.start()] + entry + header[old.end() :] if old else header + entry
    with suppress(InputError):
        if _parse(path, header, text) == lesson:
            return f"---\n{header}---{text}"
    return as_markdown(lesson)  # its YAML was not one key a line


def _split(path: Path) -> tuple[str, str]:
    if found := _PARTS.match(read_text(path, MOST_BYTES)):
        return found[1], found[2]
    raise refusal(
        str(path),
        (),
        "this has no front matter; begin it with a line `---`, then lines such as `kind: fact` "
        "and `state: candidate`, then another `---`",
    )


def _entry(key: str, value: Any) -> Iterator[str]:
    if key in ("verified", "expires"):
        yield f"{key}: {value or 'never'}\n"
    elif value:
        is_one_name = key == "scope" and len(value) == 1 and "," not in value[0]
        yield from (f"{line}\n" for line in yaml_lines({key: value[0] if is_one_name else value}))
