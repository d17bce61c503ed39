"""Finds the result at the end of a scorer's output, when the task has no `score.pattern`.

The output is read from its last line upwards. Warnings are passed over. Reading stops at any sign
of failure, so that a progress line from before a crash is never taken for the result.
"""

import ast
import json
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from orchestrator.supervisor.checks.parse_score.quantities import (
    NOT_FINITE,
    NUMBER,
    is_lone_quantity,
    parse_quantity,
)

Fields = dict[str, Any]

_WARNING = re.compile(
    r"\bWARN(ING)?\b|Warning\b|(?i:^\W*(warn|warning|note|notice|hint|info)\b"
    r"|\bwarn(ing)?[:\]\"']|\bdeprecat)"
)
_PYTHON_WARNING = re.compile(r":\d+: \w*Warning: ")  # its next line is a line of source code
_DIVERGENCE = re.compile(r"(?i)\bnan\b|diverg")
_FAILURE = re.compile(
    r"(?i)traceback|error|exception|fail|diverg|kill|abort|fatal|crash|panic|fault\b|time[d ]*out"
    r"|invalid|incorrect|wrong|mismatch|out of memory|\b(nan|inf|oom)\b"
)
# A heading with nothing under it, or a piece of JSON that could not be read.
_UNFINISHED = re.compile(r":$|^[{}\]\"']|^\[\s*[{\d\"].*\]$")
_LABELLED = re.compile(r"([^\W\d_][\w ./@()-]{0,79}?)\s*[:=]\s*(\S.{0,59}?)\.?")
_STRING = re.compile(r"(?<!\\)(?:\"(?:[^\"\\]|\\.)*+\"|'(?:[^'\\]|\\.)*+')")


@dataclass
class PrintedResult:
    """What an output ends with: a number alone, or an object and lines like `accuracy: 0.93`."""

    number: str | None = None
    json_object: Fields = field(default_factory=dict)
    labelled: Fields = field(default_factory=dict)
    follows_number: bool = False  # a number alone came before the labelled lines


def label_key(name: str) -> str:
    """The form in which labels are compared, so that `Epoch 3 loss` is `epoch 12 loss`."""
    return re.sub(r"(?<!\S)[\d/]+(?!\S)", "#", " ".join(name.lower().split()))


def is_missing_value(value: object) -> bool:
    """Whether it is what a scorer writes in place of a number that it could not compute."""
    if not isinstance(value, str):
        return value is None
    return bool(re.fullmatch(r"(?i)\W*(n/?a|none|null|unknown)?", value) or _FAILURE.search(value))


def find_printed_result(text: str) -> PrintedResult:
    lines = [line for line in text.split("\n") if line.strip()]
    result = PrintedResult()
    is_last = True
    superseded: set[str] = set()  # names that a later line gives a value that cannot be read
    while lines:
        line = lines[-1].strip()
        if _is_number(line):
            result.number = line if is_last else None
            result.follows_number = not is_last
            break
        if _is_warning(lines):
            if _DIVERGENCE.search(line):
                break
            lines.pop()
            continue
        if line.endswith("}"):
            found = _object_at_end(lines) or {}
            result.json_object = {
                key: None if key.lower() in superseded else value for key, value in found.items()
            }
            break
        if labelled := _read_labelled(line):
            key, value = labelled
            result.labelled.setdefault(key, None if key.split()[-1] in superseded else value)
        elif _FAILURE.search(line) or _UNFINISHED.search(line):
            break
        else:
            superseded.update(re.findall(r"(?<![\w./@-])([\w./@-]+)\s*[:=]", line.lower()))
        is_last = False
        lines.pop()
    return result


def _is_number(line: str) -> bool:
    return is_lone_quantity(line) or bool(re.fullmatch(f"{NOT_FINITE}|(?>{NUMBER})", line))


def _is_warning(lines: list[str]) -> bool:
    line = lines[-1]
    if line.lstrip().startswith("{"):  # a structured log's warning has no numbers
        return bool(_WARNING.search(line)) and not re.search(r"\d", _STRING.sub("", line))
    if line.startswith(" ") and len(lines) > 1 and _PYTHON_WARNING.search(lines[-2]):
        return True
    # The last line of an indented object may mention a warning in one of its strings.
    return not line.lstrip().startswith(("'", '"')) and bool(_WARNING.search(line.split("{")[0]))


def _read_labelled(line: str) -> tuple[str, object] | None:
    found = _LABELLED.fullmatch(line)
    if not found or re.search(r"\w(Error|Exception)$", found[1]):
        return None
    name, value = found.groups()
    if value.lower() in ("true", "false"):
        return label_key(name), value.lower() == "true"
    if quantity := parse_quantity(value):
        return label_key(name), value if quantity.suffix else quantity.number
    return (label_key(name), float("nan")) if re.fullmatch(NOT_FINITE, value) else None


def _object_at_end(lines: list[str]) -> Fields | None:
    """The JSON object or Python dict that the last line closes."""
    depth = 0
    for first in reversed(range(len(lines))):
        outside_strings = _STRING.sub("", lines[first])
        depth += outside_strings.count("}") - outside_strings.count("{")
        if depth <= 0:
            break
    heading, brace, rest = lines[first].partition("{")
    if _FAILURE.search(heading) or _UNFINISHED.match(heading.strip()):
        return None
    source = "\n".join([brace + rest, *lines[first + 1 :]])
    return _parse_json_object(source) or _parse_python_dict(source)


def _parse_json_object(source: str) -> Fields | None:
    try:
        found = json.loads(source)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _parse_python_dict(source: str) -> Fields | None:
    # NumPy's and PyTorch's scalars, nan and inf are printed in forms that are not literals.
    source = re.sub(r"\b(?:np\.\w+|tensor)\(([^(),]*)(?:, \w+=[^(),]*)*\)", r"\1", source)
    source = re.sub(r"\bnp\.(True|False)_", r"\1", source)
    source = re.sub(r"\b(?:nan|inf)(?=\s*[,}\])])", "1e999", source)
    try:
        with warnings.catch_warnings(action="ignore"):
            found = ast.literal_eval(source)
        return _parse_json_object(json.dumps(found, default=str, skipkeys=True))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
