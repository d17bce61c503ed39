"""Runs the schema over merged layers, and words its objections for the person who wrote them."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from orchestrator.task.load.introspect import Shape, task_shape
from orchestrator.task.load.problems import KeyPath, Problems, either, split_label
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import Scalar
from orchestrator.task.yaml.read import Tree

_HOW_TO_ADD: dict[KeyPath, str] = {
    ("goal",): "add `goal: what the agent is to achieve`, or `goal_file: program.md`",
    ("model",): "add `model: claude-sonnet-5-6`, or another model's name",
}
# These never repeat the value: a key pasted into api_key_env is the likeliest mistake.
_EXPECTED: dict[KeyPath, str] = {
    ("model", "api_key_env"): "the name of the variable that holds the key, such as VLLM_KEY",
    ("model", "base_url"): "a URL, such as http://localhost:8000/v1",
}


def validated(tree: Tree, source: str, problems: Problems) -> Task | None:
    """The task, unless `problems` is told why not. `source` stands in where there is no line."""
    try:
        return Task.model_validate(tree)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False)
    found: dict[KeyPath, tuple[str, str]] = {}
    for error in errors:
        path, label = _locate(tree, error, source)
        if not problems.explain(path):
            # A union objects once for each of its members.
            found.setdefault(path, (label, _message(error, path)))
    for path, (label, message) in found.items():
        problems.add(label, path, message)
    return None


def _locate(tree: Tree, error: ErrorDetails, label: str) -> tuple[KeyPath, str]:
    path: KeyPath = ()
    value: Any = tree
    for step in error["loc"]:
        if isinstance(value, dict) and step in value:
            label = _label(next(key for key in value if key == step), label)
        elif not (isinstance(value, list) and isinstance(step, int)):
            break
        path = (*path, step)
        value = value[step]
    if error["type"] == "missing":
        return (*path, error["loc"][-1]), label
    if isinstance(value, dict) and path:
        # Keys that conflict may come from different layers.
        labels = [label, *(_label(key, label) for key in value)]
        sources = {split_label(each)[0]: each for each in reversed(labels)}
        return path, " and ".join(sorted(sources.values(), key=labels.index))
    return path, _label(value, label)


def _label(value: object, otherwise: str) -> str:
    return value.origin.label if isinstance(value, Scalar) else otherwise


def _message(error: ErrorDetails, path: KeyPath) -> str:
    shape = task_shape().at(path) or Shape()
    choices = (shape.item or shape).choices
    value = error["input"]
    context = error.get("ctx", {})
    if value is None:
        return "this item is empty; remove it or, if it starts with #, put it in 'single quotes'"
    match error["type"]:
        case "value_error":
            return str(context["error"])
        case "missing":
            how = f"add `{path[-1]}: {' or '.join(choices) or '...'}`"
            return f"this is required; {_HOW_TO_ADD.get(path, how)}"
        case "literal_error" if choices:
            return f"{str(value)!r} is not known; write {either(choices)}"
        case "bool_parsing":
            return f"{str(value)!r} is neither true nor false; write one of those"
        case "greater_than":
            return f"this must be more than {context['gt']:g}; raise it, or remove the key"
        case "greater_than_equal":
            return f"this must be at least {context['ge']:g}; raise it, or remove the key"
        case "too_short":
            return "this list is empty; add an item, or remove the key"
        case "string_pattern_mismatch" if path in _EXPECTED:
            return f"this must be {_EXPECTED[path]}"
    return error["msg"].replace("Input should", "this must")
