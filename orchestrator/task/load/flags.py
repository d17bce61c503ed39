"""`--set KEY=VALUE` as a layer."""

import re
from pathlib import Path
from typing import Any

from orchestrator.task.load.introspect import Shape, task_shape
from orchestrator.task.load.merge import checked
from orchestrator.task.load.problems import Problems, dotted
from orchestrator.task.sections.types import NULLS, Scalar, ValueOrigin, unwritable
from orchestrator.task.yaml.limits import MAX_DEPTH
from orchestrator.task.yaml.read import Tree, read_value


def flag_layer(assignment: str, problems: Problems, flag: str = "--set") -> Tree:
    key, equals, text = assignment.partition("=")
    path = tuple(part.strip() for part in key.split("."))
    origin = ValueOrigin(f"{flag} {dotted(path)}", Path.cwd())
    if fault := _fault(assignment, path, bool(equals)):
        problems.add(origin.label, path, fault)
        return {}
    value: Any
    # Nothing at all is more likely an unset shell variable, which must not lift a limit.
    if text and text in NULLS:
        value = None
    elif _is_yaml(text.lstrip(), task_shape().at(path) or Shape()):
        value = read_value(text, origin, path, problems)
    else:
        value = Scalar(text, origin)
    for part in reversed(path):
        value = {Scalar(part, origin): value}
    return checked(value, problems)


def _fault(assignment: str, path: tuple[str, ...], has_value: bool) -> str | None:
    if not has_value or not all(path) or len(path) > MAX_DEPTH:
        return "write KEY=VALUE, such as --set reset.every=45m"
    if found := unwritable(assignment):
        return f"this holds U+{ord(found[0]):04X}, which is not text; remove it"
    for length in range(1, len(path)):
        shape = task_shape().at(path[:length])
        if shape and not (shape.is_map or shape.is_free):
            return f"{dotted(path[:length])} has no keys of its own; set it as a whole"
    return None


def _is_yaml(text: str, shape: Shape) -> bool:
    """Whether this spells a list or map where one is taken. A lone item needs no YAML quoting."""
    if shape.is_free:
        return text.startswith(("{", "[", '"', "'"))
    if shape.item and re.match(r"\[|-\s|(['\"]).*\1\s*$", text):
        return True
    key = re.match(r"(\w+):\s", text)
    return shape.is_map and (text.startswith("{") or bool(key and shape.child(key[1])))
