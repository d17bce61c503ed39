"""A JSON Schema of task.yaml as people write it, for completion in editors."""

from typing import Any

from orchestrator.task.keys import Shape, task_shape
from orchestrator.task.layers import SHORTHANDS
from orchestrator.task.problems import KeyPath
from orchestrator.task.strategies import presets

Schema = dict[str, Any]


def json_schema() -> Schema:
    """It knows the keys and their forms. Whether a value is right is for `check` to say."""
    schema = _section(task_shape(), ())
    schema["properties"]["strategy"]["examples"] = list(presets())
    draft = "http://json-schema.org/draft-07/schema#"
    return {"$schema": draft, "title": "An orchestrate task", **schema}


def _section(shape: Shape, path: KeyPath) -> Schema:
    properties = {key: _value(child, (*path, key)) for key, child in shape.keys.items()}
    others = _value(shape.entry, (*path, "*")) if shape.entry else False
    return {"type": "object", "properties": properties, "additionalProperties": others}


def _value(shape: Shape, path: KeyPath) -> Schema:
    if shape.is_free:
        return {}
    schema, types = dict[str, Any](), ["null"]
    if shape.is_map:
        schema, types = _section(shape, path), [*types, "object"]
    if shape.item:
        schema["items"], types = _value(shape.item, (*path, 0)), [*types, "array"]
    if shape.types or shape.item or path in SHORTHANDS:
        types += ["string", "number", "boolean"]  # `90m`, `200k` and `yes` are all text
    if suggested := [*shape.choices, *([True, False] if bool in shape.types else [])]:
        schema["examples"] = suggested
    return schema | {"type": types}
