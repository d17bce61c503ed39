"""A resolved task as YAML that a person can read, and that loads as the same task."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.task.load.introspect import Shape, task_shape, triggers
from orchestrator.task.load.merge import merged
from orchestrator.task.load.presets import strategy_layers
from orchestrator.task.load.problems import Problems
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import Scalar, ValueOrigin
from orchestrator.task.yaml.read import Tree

# What this or any other YAML reader would take for something other than text.
_RESERVED = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_PLAIN = re.compile(r"(?:[^\W\d]|/|\./)(?!.*(?:: | #)).*(?<![: ])|(?:\d+(?:\.\d+)?[hmskgt])+")


def to_yaml(task: Task) -> str:
    data = task.dump()
    beneath = _preset(task)
    if not any(data["reset"][key] for key in triggers()):
        # Left out, they would be filled in with defaults.
        beneath["reset"] = (beneath.get("reset") or {}) | dict.fromkeys(triggers(), True)
    return "".join(
        f"{line}\n" for line in yaml_lines(_without_empties(data, beneath, task_shape()))
    )


def _preset(task: Task) -> Tree:
    try:
        _, layers = strategy_layers(Scalar(task.strategy, ValueOrigin("", Path())), Problems())
    except InputError:  # the user's file has been spoilt since, which must not stop a report
        return {}
    return merged(layers)


def _without_empties(data: Tree, beneath: Any, shape: Shape) -> Tree:
    """Drop nulls and empties, except where they override a default or the preset."""
    beneath = beneath if isinstance(beneath, dict) else {}
    kept = {}
    # A section reads best when it opens with the command that the rest is about.
    for key, value in sorted(data.items(), key=lambda entry: entry[0] != "command"):
        child = shape.child(key) or Shape()
        if isinstance(value, dict):
            value = _without_empties(value, beneath.get(key), child)
        empty = value in (None, {}) or (value == [] and child.default == ())
        if not empty or not shape.keys or beneath.get(key):
            kept[key] = value
    if not shape.keys:
        kept |= {str(key): None for key in beneath if key not in data}
    return kept


def yaml_lines(tree: Tree, indent: str = "") -> Iterator[str]:
    for key, value in tree.items():
        lead = f"{indent}{_inline(key)}:"
        if isinstance(value, dict) and value:
            yield lead
            yield from yaml_lines(value, indent + "  ")
        elif isinstance(value, list) and value:
            yield lead
            for item in value:
                yield from _entry(f"{indent}  -", item, indent + "    ")
        else:
            yield from _entry(lead, value, indent + "  ")


def _entry(lead: str, value: object, indent: str) -> Iterator[str]:
    if isinstance(value, str) and _suits_a_block(value):
        yield f"{lead} |-"
        yield from (indent + line if line else "" for line in value.split("\n"))
    else:
        yield f"{lead} {_inline(value)}"


def _suits_a_block(text: str) -> bool:
    return "\n" in text and text == text.strip() and "\r" not in text


def _inline(value: object) -> str:
    if isinstance(value, str) and value.isprintable():
        if _PLAIN.fullmatch(value) and value.lower() not in _RESERVED:
            return value
        return "'" + value.replace("'", "''") + "'"
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)
