"""Loads a task: defaults < preset < task file < --set < an arm's own keys."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from orchestrator.task.importers import harbor
from orchestrator.task.load.flags import flag_layer
from orchestrator.task.load.introspect import task_shape, triggers
from orchestrator.task.load.merge import checked, located, merged, without_nulls
from orchestrator.task.load.paths import check_paths, inline_goal
from orchestrator.task.load.presets import presets, strategy_layers
from orchestrator.task.load.problems import Problems, refusal
from orchestrator.task.load.validate import validated
from orchestrator.task.schema import Task
from orchestrator.task.sections.snapshots import DEFAULT_MAX_SIZE
from orchestrator.task.sections.types import MAX_NAME_BYTES, Scalar, ValueOrigin
from orchestrator.task.yaml.read import Tree, read_file
from orchestrator.task.yaml.write import to_yaml

__all__ = ["amend", "differences", "load_task", "presets", "to_yaml"]

DEFAULT_INSTANCES = 4
DEFAULT_CONTEXT = 200_000


def load_task(
    path: Path,
    sets: Sequence[str] = (),
    *,
    overlay: Mapping[str, Any] | None = None,
    default_sandbox: str = "docker",
) -> Task:
    """Read a task file, a folder's task.yaml, or a Harbor task.

    Raises InputError, with every problem found.
    Paths are relative to the file that names them: to the current folder in `sets`, and to the
    task's folder in `overlay`.
    """
    file = _task_file(path)
    folder = Path(os.path.abspath(file)).parent
    problems = Problems()
    is_harbor = file.name == harbor.FILE
    layers = [
        checked((harbor.translate if is_harbor else read_file)(file, problems), problems),
        *(flag_layer(assignment, problems) for assignment in sets),
        checked(located(overlay or {}, ValueOrigin("the arm", folder)), problems),
    ]
    strategy = merged(layers).get("strategy")
    if strategy is None:
        strategy = Scalar(Task.model_fields["strategy"].default, ValueOrigin(str(file), folder))
    name, beneath = strategy_layers(strategy, problems)
    written = merged([*beneath, *layers])

    tree = without_nulls(written, task_shape())
    tree["strategy"] = name
    tree.setdefault("name", _name_after(folder))
    tree.setdefault("sandbox", {}).setdefault("kind", default_sandbox)
    if is_harbor:
        harbor.ask_for_the_rest(tree, file, problems)
    task = _validated(tree, str(file), problems)
    check_paths(tree, problems)
    problems.raise_if_any()
    assert task is not None
    if is_harbor:
        harbor.keep_tests_apart(task, file)
    if "max_size" not in (written.get("snapshots") or {}):
        task = task.but(snapshots=task.snapshots.but(max_size=DEFAULT_MAX_SIZE))
    return _with_default_triggers(task, written.get("reset") or {})


def amend(task: Task, sets: Sequence[str]) -> Task:
    """Apply --set to a stored task, whose paths need no longer exist. Raises InputError."""
    problems = Problems()
    layers = [flag_layer(assignment, problems) for assignment in sets]
    changes = merged(layers)
    stored = task.dump()
    for key in changes:
        if key == "strategy" and changes[key] != task.strategy:
            # Its keys are all resolved by now, so a new preset beneath them would change nothing.
            message = "a stored task keeps its strategy; set the keys themselves, such as carry"
            problems.add(key.origin.label, (key,), message)
    model = (changes.get("model") or {}).get("name")
    if model and model.strip() != task.model.name:
        stored["model"] |= {"price": None, "context_window": None}
    tree = without_nulls(merged([stored, *layers]), task_shape())
    amended = _validated(tree, "the stored task", problems)
    problems.raise_if_any()
    assert amended is not None
    return amended


def differences(old: Task, new: Task) -> dict[str, tuple[Any, Any]]:
    """What changed, by dotted key, as Task.dump spells it. An absent value is None."""
    return dict(_differences(old.dump(), new.dump(), ""))


def _differences(old: Any, new: Any, key: str) -> Iterator[tuple[str, tuple[Any, Any]]]:
    if (old or new) and all(side is None or isinstance(side, dict) for side in (old, new)):
        old = old or {}
        new = new or {}
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield key, (old, new)


def _task_file(path: Path) -> Path:
    path = Path(os.path.expanduser(path))
    file = path / "task.yaml" if os.path.isdir(path) else path
    if os.path.exists(file):
        return file
    if os.path.exists(path / harbor.FILE):
        return path / harbor.FILE
    other = file.with_suffix(".yaml" if file.suffix == ".yml" else ".yml")
    advice = "check the path, or write one with `orchestrate init`"
    if os.path.exists(other):
        advice = f"did you mean {other}?"
    raise refusal(str(file), (), f"there is no such task file; {advice}")


def _name_after(folder: Path) -> str:
    name = "".join(char if char.isprintable() and char != "\\" else "-" for char in folder.name)
    name = re.sub(r"^[-. ]+", "", name).encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return name.strip() or "task"


def _validated(tree: Tree, source: str, problems: Problems) -> Task | None:
    inline_goal(tree, problems)
    tree.setdefault("budget", {})  # an empty budget explains what it needs
    return validated(tree, source, problems)


def _with_default_triggers(task: Task, written: Tree) -> Task:
    reset = task.reset.model_dump()
    if any(reset[key] for key in triggers()):
        return task
    budget = task.budget
    defaults = {
        "every": budget.time and float(_share(budget.time)),
        "tokens": budget.tokens and _share(budget.tokens),
        "cost": budget.cost and _share(budget.cost, per_unit=100) / 100,
        "steps": budget.steps and _share(budget.steps),
        "attempts": budget.attempts and _share(budget.attempts),
        "context": DEFAULT_CONTEXT,
    }
    # None of them has a value, so any that was written was set to null.
    wanted = {key: value for key, value in defaults.items() if key not in written}
    return task.but(reset=task.reset.but(**wanted))


def _share(limit: float, per_unit: int = 1) -> int:
    """One instance's part of a limit, rounded up so that no sliver is left for one more."""
    return math.ceil(Decimal(str(limit)) * per_unit / DEFAULT_INSTANCES)
