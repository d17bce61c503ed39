"""Checks that what a task points to on this machine is there."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.task.load.introspect import task_shape
from orchestrator.task.load.problems import KeyPath, Problems
from orchestrator.task.sections.sandbox.kinds import remote_engine
from orchestrator.task.sections.types import Scalar, is_url, resolve_path, split_mount
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.limits import MAX_GOAL_FILE_BYTES
from orchestrator.task.yaml.read import Tree

_MOUNTS = (("sandbox", "mounts"), ("sandbox", "rehearsal_mounts"))


def inline_goal(tree: Tree, problems: Problems) -> None:
    """Replace `goal_file` with its text, so that a stored task no longer depends on the file."""
    written = tree.pop("goal_file", None)
    if written is None:
        return
    path = resolve_path(written, written)
    fault = _fault(path, written, "file")
    if not fault:
        tree["goal"] = text = read_text(path, MAX_GOAL_FILE_BYTES)
        fault = None if text.strip() else f"{path} is empty; write the goal in it"
    if fault:
        problems.add(written.origin.label, ("goal_file",), fault, about=("goal",))


def check_paths(tree: Tree, problems: Problems) -> None:
    for key, written in _scalars(tree, ()):
        wanted = _wanted(key, written)
        if wanted and not problems.explain(key):
            text, kind = wanted
            if key[:2] in _MOUNTS and (host := remote_engine(str(tree["sandbox"]["kind"]))):
                fault = _fault_on_remote(text, host) if key[1] == "mounts" else None
            else:
                fault = _fault(resolve_path(text, written), text, kind)
            if fault:
                problems.add(written.origin.label, key, fault)


def _fault_on_remote(written: str, host: str) -> str | None:
    if os.path.isabs(written):
        return None
    return (
        f"{written} is on this machine, but the engine at {host} mounts its own files; copy it "
        "there and write its full path, or put it in the workspace"
    )


def _scalars(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Scalar]]:
    if isinstance(value, Scalar):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _scalars(item, (*path, key))


def _wanted(key: KeyPath, written: Scalar) -> tuple[str, str] | None:
    """The path that this value names, if it names one, and what must be there."""
    if key == ("workspace", "source"):
        return None if is_url(written) else (written, "folder")
    if key == ("lessons", "store"):
        return (written, "folder") if os.path.exists(resolve_path(written, written)) else None
    if key[:2] in _MOUNTS:
        with suppress(ValueError):  # validation says what is wrong with it
            return split_mount(written)[0], "file or folder"
    shape = task_shape().at(key)
    if shape and Path in shape.types:
        return written, "file" if key[0] == "prompts" else "file or folder"
    return None


def _fault(path: Path, written: str, kind: str) -> str | None:
    # os.path answers False where pathlib raises, as for a name that is too long.
    if os.path.exists(path):
        found = "folder" if os.path.isdir(path) else "file"
        if found not in kind:
            return f"{path} is a {found}; name a {kind}"
        return None if os.access(path, os.R_OK) else f"{path} cannot be read; check its permissions"
    if "\\" in written:
        advice = "write paths with forward slashes"
    elif "$" in written:
        advice = "variables are not expanded, so write the path out or start it with ~"
    else:
        advice = "create it, or fix the path"
    return f"there is no {kind} {path}; {advice}"
