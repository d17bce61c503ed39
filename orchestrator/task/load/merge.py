"""A task is built from layers: presets, the file, flags, an arm. This checks and merges them."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.task.load import introspect
from orchestrator.task.load.introspect import Shape, task_shape
from orchestrator.task.load.problems import HOW_TO_QUOTE, KeyPath, Problems
from orchestrator.task.sections.types import Scalar, ValueOrigin
from orchestrator.task.yaml.read import Tree

# `model: x` is short for `model: {name: x}`.
SHORTHANDS: dict[KeyPath, str] = {
    ("model",): "name",
    ("agent",): "name",
    ("judge", "model"): "name",
    ("workspace",): "source",
    ("setup",): "command",
    ("done",): "command",
    ("sandbox",): "kind",
    ("sandbox", "healthcheck"): "command",
}
# Two ways to say one thing. A layer that gives either displaces both in the layers beneath it.
_RIVALS: dict[KeyPath, tuple[str, str]] = {
    (): ("goal", "goal_file"),
    ("agent",): ("name", "command"),
    ("sandbox",): ("image", "build"),
}
_ARMS = ("compare", "arms")
_REFUSED = object()


def located(data: Any, origin: ValueOrigin) -> Any:
    """Plain data as if it had been read from a file."""
    if data is None or isinstance(data, Scalar):
        return data
    if isinstance(data, Mapping):
        return {located(key, origin): located(value, origin) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [located(item, origin) for item in data]
    if isinstance(data, bool | int | float):
        return Scalar(json.dumps(data), origin)
    return Scalar(str(data), origin, quoted=True)


def checked(layer: Tree, problems: Problems) -> Tree:
    """The layer with its shorthands expanded, and without what `problems` is told about."""
    return _checked_map(layer, task_shape(), (), problems)


def _checked_map(tree: Tree, shape: Shape, path: KeyPath, problems: Problems) -> Tree:
    kept = {}
    for key, value in tree.items():
        where = (*path, key)
        label = key.origin.label
        if child := shape.child(key):
            value = _checked_value(value, child, where, key.origin, problems)
            if value is not _REFUSED:
                kept[key] = value
        else:
            meant = introspect.nearest(key, path)
            message = f"unknown key; {introspect.advice(meant, path, shape)}"
            problems.add(label, where, message, about=meant[0] if meant else ())
    rivals = [key for key in kept if key in _RIVALS.get(path, ()) and kept[key] is not None]
    if len(rivals) > 1:
        first, second = rivals
        message = f"{first} is also given, at {first.origin.label}; keep one of the two"
        problems.add(second.origin.label, (*path, second), message)
        del kept[second]
    return kept


def _checked_value(
    value: Any, shape: Shape, path: KeyPath, origin: ValueOrigin, problems: Problems
) -> Any:
    if path[:-1] == _ARMS and isinstance(path[-1], str) and not isinstance(value, list):
        # An arm is a layer of its own. `name: blank` is short for `name: {strategy: blank}`.
        arm = {Scalar("strategy", origin): value} if isinstance(value, Scalar) else value
        return checked(arm or {}, problems)
    if value is None or shape.is_free:
        return value
    if isinstance(value, Scalar) and path in SHORTHANDS and not _lacks_space(value, shape):
        value = {Scalar(SHORTHANDS[path], origin): value}
    if fault := _misfit(value, shape, path):
        problems.add(_origin_of(value, origin).label, path, fault)
        return _REFUSED
    if isinstance(value, dict):
        return _checked_map(value, shape, path, problems)
    if isinstance(value, list) and shape.item:
        # A refused item leaves a gap, so that the items after it are reported by their own number.
        items = [
            _checked_value(item, shape.item, (*path, n), _origin_of(item, origin), problems)
            for n, item in enumerate(value)
        ]
        return [None if item is _REFUSED else item for item in items]
    return value


def _origin_of(value: Any, otherwise: ValueOrigin) -> ValueOrigin:
    first = next(iter(value), None) if isinstance(value, dict) else value
    return first.origin if isinstance(first, Scalar) else otherwise


def _lacks_space(text: Scalar, shape: Shape) -> bool:
    key, colon, _ = text.partition(":")
    return bool(colon) and not text.quoted and key in shape.keys


def _misfit(value: Any, shape: Shape, path: KeyPath) -> str | None:
    """Why this form of value cannot stand here."""
    if isinstance(value, Scalar):
        if _lacks_space(value, shape):
            return f"the colon in `{value.partition(':')[0]}:` needs a space after it"
        if shape.types or shape.item:
            return _misread(value, shape)
    elif shape.is_map if isinstance(value, dict) else shape.item:
        return None
    takes_text = str in shape.types or path in SHORTHANDS or (shape.item and shape.item.types)
    if isinstance(value, dict):
        if takes_text:
            return f"a colon or braces make YAML read this as a map; if it is text, {HOW_TO_QUOTE}"
        return "this takes one value, not keys; check the indentation of the lines below it"
    if isinstance(value, list) and takes_text:
        return f"this takes one text, but dashes or brackets make it a list; {HOW_TO_QUOTE}"
    if shape.keys:
        return (
            f"this takes `key: value` lines, with no dashes; its keys are {', '.join(shape.keys)}"
        )
    if shape.entry:
        return "this takes `NAME: value` lines, with no dashes"
    return "this takes one value, not a list; remove the dashes or brackets"


def _misread(text: Scalar, shape: Shape) -> str | None:
    """Valid YAML that probably does not say what its writer meant."""
    if text.quoted:
        return None
    if shape.item and re.match("[-\u2013\u2014\u2022]", text):
        return "start each item of a list with a plain dash and a space"
    if str in (shape.item or shape).types:
        # A word after `#` is taken for a comment, unless it interrupts a sentence.
        suspect = r"\s+#\d|\s#[^\w\s#]|\s# (\d+|of)\b" + (r"|\s#\w" if " " in text else "")
        if re.match(suspect, text.comment):
            return (
                f"{text.comment.strip()[:30]!r} reads as a comment and would be dropped; if it is "
                f"text, {HOW_TO_QUOTE}; if not, put two spaces before the # and one after"
            )
    return None


def merged(layers: Iterable[Tree]) -> Tree:
    """Later layers win. A null stays in the result, as the mark of a key that was unset."""
    result: Tree = {}
    for layer in layers:
        result = _merged(result, layer, task_shape(), ())
    return result


def _merged(under: Tree, over: Tree, shape: Shape, path: KeyPath) -> Tree:
    result = dict(under)
    rivals = _RIVALS.get(path, ())
    if any(over.get(key) is not None for key in rivals):
        result = {key: value for key, value in under.items() if key not in rivals}
    for key, value in over.items():
        child = shape.child(key) or Shape()
        earlier = result.get(key)
        if isinstance(value, dict) and isinstance(earlier, dict):
            result[key] = _merged(earlier, value, child, (*path, key))
            continue
        result.pop(key, None)  # so that the key which stays is the one that says where it was set
        # In free-form JSON, a null with nothing to unset is a value: `require: {error: null}`.
        if not (child.is_free and value is None and earlier is not None):
            result[key] = value
    return result


def without_nulls(tree: Tree, shape: Shape) -> Tree:
    kept = {}
    for key, value in tree.items():
        child = shape.child(key) or Shape()
        if child.is_free:
            kept[key] = value
        elif isinstance(value, dict) and value:
            # Unsetting a key of an absent section must not bring that section into being.
            if section := without_nulls(value, child):
                kept[key] = section
        elif value is not None:
            kept[key] = value
    return kept
