"""Finds the layers that a `strategy` stands for: a shipped preset, or a file of the user's own."""

import difflib
import os
from dataclasses import replace
from pathlib import Path

from orchestrator.support import resources
from orchestrator.task.load.merge import checked
from orchestrator.task.load.problems import Problems, either
from orchestrator.task.sections.types import Scalar, resolve_path
from orchestrator.task.yaml.limits import MAX_DEPTH
from orchestrator.task.yaml.read import Tree, read_file

_PRESETS = Path(__file__).parents[1] / "presets"


def presets() -> dict[str, str]:
    """Each shipped strategy, with the first line of its file as its description."""
    return {
        name: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for name, path in _shipped().items()
    }


def strategy_layers(strategy: Scalar, problems: Problems) -> tuple[str, list[Tree]]:
    """The strategy's name or absolute path, and its layers, beginning with what it builds on."""
    names: list[str] = []
    layers: list[Tree] = []
    wanted: Scalar | None = strategy
    while wanted is not None and (found := _find(wanted, problems)):
        name, path = found
        if name in names or len(names) == MAX_DEPTH:
            circle = " -> ".join(Path(step).name for step in [*names, name])
            message = f"these build on one another without end: {circle}; remove one `strategy`"
            problems.add(wanted.origin.label, ("strategy",), message)
            break
        names.append(name)
        layers.insert(0, checked(_read(name, path, problems), problems))
        wanted = layers[0].get("strategy")
    return names[0] if names else str(strategy), layers


def _read(name: str, path: Path, problems: Problems) -> Tree:
    layer = read_file(path, problems)
    if name in _shipped():  # its prompts are among the shipped ones
        for file in layer.get("prompts", {}).values():
            file.origin = replace(file.origin, folder=resources.shipped("prompts"))
    return layer


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PRESETS.glob("*.yaml"))}


def _find(strategy: Scalar, problems: Problems) -> tuple[str, Path] | None:
    shipped = _shipped()
    name = strategy.strip().lower()
    if name in shipped:
        return name, shipped[name]
    path = resolve_path(strategy, strategy)
    if os.path.isfile(path):
        return str(path), path
    if "/" in name or path.suffix:
        message = f"there is no file {path}; fix the path, or use {either(shipped)}"
    else:
        close = difflib.get_close_matches(name[:60], shipped, 1)
        advice = f"did you mean {close[0]}?" if close else f"use {either([*shipped, 'a file'])}"
        message = f"{str(strategy)!r} is not a strategy; {advice}"
    problems.add(strategy.origin.label, ("strategy",), message)
    return None
