"""A JSON Schema of task.yaml as people write it, for completion in editors."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel

from orchestrator.task.load.introspect import Shape, task_shape
from orchestrator.task.load.merge import SHORTHANDS
from orchestrator.task.load.presets import presets
from orchestrator.task.load.problems import KeyPath

Schema = dict[str, Any]


def json_schema() -> Schema:
    """It knows the keys and their forms. Whether a value is right is for `check` to say."""
    schema = _section(task_shape(), ())
    schema["properties"]["strategy"]["examples"] = list(presets())
    schema["properties"]["goal_file"]["description"] = (
        "A file that holds the goal, in place of `goal`."
    )
    arms = schema["properties"]["compare"]["properties"]["arms"]
    arms["additionalProperties"] = {"anyOf": [{"$ref": "#"}, {"type": ["string", "null"]}]}
    draft = "http://json-schema.org/draft-07/schema#"
    return {"$schema": draft, "title": "An orchestrate task", **schema}


def _section(shape: Shape, path: KeyPath) -> Schema:
    properties = {
        key: _explanation(key, child) | _value(child, (*path, key))
        for key, child in shape.keys.items()
    }
    others = _value(shape.entry, (*path, "*")) if shape.entry else False
    return {"type": "object", "properties": properties, "additionalProperties": others}


def _value(shape: Shape, path: KeyPath) -> Schema:
    if shape.is_free:
        return {}
    schema = dict[str, Any]()
    types = ["null"]
    if shape.is_map:
        schema = _section(shape, path)
        types = [*types, "object"]
    if shape.item:
        schema["items"] = _value(shape.item, (*path, 0))
        types = [*types, "array"]
    if shape.types or shape.item or path in SHORTHANDS:
        types += ["string", "number", "boolean"]  # `90m`, `200k` and `yes` are all text
    if suggested := [*shape.choices, *([True, False] if bool in shape.types else [])]:
        schema["examples"] = suggested
    return schema | {"type": types}


def _explanation(key: str, shape: Shape) -> Schema:
    if shape.declared is None:
        return {}
    section, field = shape.declared
    explanation = {"description": _descriptions(section).get(field)}
    default = None if shape.is_map else section.model_construct().model_dump(mode="json").get(key)
    return explanation if default in (None, []) else explanation | {"default": default}


@cache
def _descriptions(section: type[BaseModel]) -> dict[str, str]:
    """The string under each field. Pydantic could read these, but would on every start."""
    found = {}
    for ancestor in reversed(section.__mro__[: section.__mro__.index(BaseModel)]):
        [definition] = ast.parse(inspect.getsource(ancestor)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                    found[field] = " ".join(text.split())
    return found
