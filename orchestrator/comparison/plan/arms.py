"""Resolves a task once for each arm, and refuses arms that could not be compared fairly."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from orchestrator.errors import InputError
from orchestrator.startup import preflight
from orchestrator.task.load.introspect import task_shape, triggers
from orchestrator.task.load.loader import differences, load_task, presets
from orchestrator.task.load.merge import merged, without_nulls
from orchestrator.task.load.presets import strategy_layers
from orchestrator.task.load.problems import Problems, either
from orchestrator.task.schema import Task
from orchestrator.task.sections.compare import USUAL_CONTROL, Compare, Overlay, arm_name
from orchestrator.task.sections.types import Scalar, ValueOrigin

# What is asked, how it is judged, what may be spent on it, and where it starts.
SHARED = ("name", "goal", "score", "done", "budget", "workspace", "setup", "sandbox", "snapshots")


def shared_section(tasks: Sequence[Task]) -> Compare:
    written = [task.compare for task in tasks if task.compare != Compare()]
    if any(section != written[0] for section in written):
        raise InputError("These tasks have different `compare` sections. Keep it in only one.")
    return written[0] if written else Compare()


def chosen(section: Compare, flag: str | None) -> tuple[dict[str, Overlay], str]:
    """The arms and the control. `--arms` names arms of the section, presets or strategy files."""
    overlays = section.overlays
    if flag is not None:
        words = [word.strip() for word in flag.split(",") if word.strip()]
        here = ValueOrigin("--arms", Path.cwd())
        overlays = {arm_name(w): overlays.get(w, {"strategy": Scalar(w, here)}) for w in words}
        if len(overlays) < max(len(words), 2):
            raise InputError("--arms takes two or more different names, as in memento,continue.")
    usual = USUAL_CONTROL if USUAL_CONTROL in overlays else [*overlays][-1]
    control = section.control or usual
    if control not in overlays:
        raise InputError(
            f"The control is {control}, which --arms leaves out. "
            f"Add it, or --set compare.control to {either(overlays)}."
        )
    return overlays, control


def resolve(
    path: Path, sets: Sequence[str], overlays: Mapping[str, Overlay], default_sandbox: str
) -> dict[str, Task]:
    """Raises InputError."""
    base = load_task(path, sets, default_sandbox=default_sandbox)
    arms = {}
    for name, overlay in overlays.items():
        implied = {"strategy": name} if name in presets() and "strategy" not in overlay else {}
        try:
            task = load_task(path, sets, overlay=implied | overlay, default_sandbox=default_sandbox)
            preflight.check_task(task)
        except InputError as error:
            raise InputError(f"In the arm {name}: {error}") from None
        if key := next(_shared_keys_changed(base, task), None):
            raise InputError(
                f"The arm {name} changes {key}, which every arm must share for the comparison to "
                "be fair. Set it on the task itself."
            )
        arms[name] = task.but(compare=Compare(), schedule=None)
    if base.budget.instances:
        raise InputError(
            "budget.instances would end some arms sooner than others. Remove it, or "
            "--set budget.instances=null; limit time, tokens, cost or steps instead."
        )
    for (one, ours), (other, theirs) in combinations(arms.items(), 2):
        if not effective_differences(ours, theirs):
            raise InputError(
                f"The arms {one} and {other} are the same in {base.name}, so there is nothing to "
                "compare. Either they are one strategy, or a key in the task or in --set, such as "
                "carry or reset.enabled, overrides every preset: remove it, or give it in the arm."
            )
    return arms


def effective_differences(old: Task, new: Task) -> dict[str, tuple[Any, Any]]:
    """Without what changes nothing: the strategy's name, and triggers that are switched off."""
    inert = {"strategy"}
    if not (old.reset.enabled and new.reset.enabled):
        inert |= {f"reset.{key}" for key in triggers()}
    return {key: pair for key, pair in differences(old, new).items() if key not in inert}


def differ_only_at_resets(one: Task, other: Task) -> bool:
    """Whether all that tells them apart is what would cross a reset, of which they have none."""
    if any(task.reset.enabled or task.fork for task in (one, other)):
        return False
    sections = {key.partition(".")[0] for key in effective_differences(one, other)}
    return sections <= {"carry", "restore", "note"}


def overridden(task: Task) -> list[str]:
    """The keys that its strategy sets one way and the task, or the arm, another."""
    try:
        _, layers = strategy_layers(Scalar(task.strategy, ValueOrigin("", Path())), Problems())
        pure = Task.model_validate(without_nulls(merged([task.dump(), *layers]), task_shape()))
    except (InputError, ValidationError):
        return []
    return [key for key in differences(task, pure) if key != "strategy"]


def _shared_keys_changed(base: Task, arm: Task) -> Iterator[str]:
    # A reviewer belongs to the strategy: it decides when the agent may stop, and not who won.
    has_acceptance = any(task.done and task.done.command for task in (base, arm))
    for key in differences(base, arm):
        section = key.partition(".")[0]
        is_review = key == "done.review" or (section == "done" and not has_acceptance)
        if section in SHARED and not is_review:
            yield key
