"""What each key takes, read off the schema so that no list of keys is kept twice."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from orchestrator.task.load.problems import KeyPath, dotted, either
from orchestrator.task.schema import Task

# Natural names for a key, whose spelling would lead to another key or to none.
_SYNONYMS = {
    **dict.fromkeys(["task", "prompt", "instructions", "description"], "goal"),
    **dict.fromkeys(["timeout", "duration", "budget.hours"], "budget.time"),
    **dict.fromkeys(["max_cost", "budget.dollars", "budget.usd"], "budget.cost"),
    **dict.fromkeys(["reset.time", "reset.interval", "reset.period"], "reset.every"),
    **dict.fromkeys(["model.key", "model.api_key"], "model.api_key_env"),
    "evaluator": "score",
    "sandbox.ram": "sandbox.memory",
}


@dataclass
class Shape:
    """The forms that a value may take. A union has several."""

    keys: dict[str, "Shape"] = field(default_factory=dict)  # a section
    entry: "Shape | None" = None  # a map whose keys are the user's
    item: "Shape | None" = None  # a list
    types: set[object] = field(default_factory=set)  # a single value
    choices: tuple[str, ...] = ()
    default: object = None
    declared: tuple[type[BaseModel], str] | None = None  # its section, and its field there

    @property
    def is_free(self) -> bool:
        return Any in self.types

    @property
    def is_map(self) -> bool:
        return bool(self.keys or self.entry)

    def child(self, key: str | int) -> "Shape | None":
        if self.is_free:
            return self
        return self.item if isinstance(key, int) else self.keys.get(key, self.entry)

    def at(self, path: KeyPath) -> "Shape | None":
        child = self.child(path[0]) if path else self
        return child.at(path[1:]) if child and path else child


@cache
def task_shape() -> Shape:
    shape = _shape(Task)
    shape.keys["goal_file"] = _shape(Path)  # the loader turns this into `goal`
    return shape


def triggers() -> list[str]:
    """The keys of `reset` that can end an instance, which are those that start out unset."""
    return [key for key, shape in task_shape().keys["reset"].keys.items() if shape.default is None]


def _shape(annotation: object) -> Shape:
    shape = Shape()
    for option in _options(annotation):
        kind = get_origin(option)
        arguments = get_args(option)
        if kind is dict:
            shape.entry = _shape(arguments[1])
        elif kind in (tuple, list):
            shape.item = _shape(arguments[0])
        elif kind is Literal:
            shape.types.add(Literal)
            shape.choices += tuple(map(str, arguments))
        elif isinstance(option, type) and issubclass(option, BaseModel):
            for name, info in option.model_fields.items():
                child = shape.keys[info.alias or name] = _shape(info.annotation)
                child.default = info.default
                child.declared = (option, name)
        elif option is not NoneType:
            shape.types.add(option)
    return shape


def _options(annotation: object) -> Iterator[object]:
    if get_origin(annotation) is Annotated:
        yield from _options(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for option in get_args(annotation):
            yield from _options(option)
    else:
        yield annotation


def _paths(shape: Shape, path: KeyPath = ()) -> Iterator[KeyPath]:
    for key, child in shape.keys.items():
        yield (*path, key)
        yield from _paths(child, (*path, key))


def nearest(key: str, section: KeyPath) -> list[KeyPath]:
    """The known keys that an unknown one in `section` may stand for, the likeliest first."""
    word = key[:60].strip().lower().replace("-", "_").replace(" ", "_")
    if meant := _SYNONYMS.get(dotted((*section, word))):
        return [tuple(meant.split("."))]
    known = list(_paths(task_shape()))
    here = [path for path in known if path[:-1] == section]

    def alike(paths: list[KeyPath], cutoff: float) -> list[KeyPath]:
        best = difflib.get_close_matches(word, [str(path[-1]) for path in paths], 1, cutoff)
        return [path for path in paths if path[-1] in best]

    flattened = dotted((*section, word)).replace(".", "_")
    same = [path for path in known if dotted(path).replace(".", "_") == flattened]
    found = same or alike(here, 0.75) + alike(known, 1) or alike(known, 0.8) or alike(here, 0.7)
    return list(dict.fromkeys(found))


def advice(candidates: list[KeyPath], section: KeyPath, shape: Shape) -> str:
    def spelled(path: KeyPath) -> str:
        if path[:-1] == section:
            return f"`{path[-1]}`"
        return f"`{path[-1]}` " + (
            f"under `{dotted(path[:-1])}`" if path[:-1] else "at the top level"
        )

    if candidates:
        return f"did you mean {either(map(spelled, candidates))}?"
    return f"the keys here are {', '.join(shape.keys)}"
