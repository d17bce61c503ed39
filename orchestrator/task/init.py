"""The task that `init` writes."""

import re
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.task.importers import autoresearch, evolve, harbor, pytest_project
from orchestrator.task.importers.python_setup import existing, pip_setup

_LIMITS = """
model: claude-sonnet-5-6        # reads ANTHROPIC_API_KEY
budget: {{time: {hours}h, cost: 40}}    # the first limit reached ends the run
reset: {{every: 1.5h, context: 200k}}
"""
_RECIPES = (autoresearch.task_for, evolve.task_for, pytest_project.task_for)  # first fit wins
_STARTER = """\
# Check this file with `orchestrate check task.yaml`; try it for free with `run --rehearse`.
goal: |
  Say here what the agent should achieve, as you would to a capable colleague.
rules: []                       # sent word for word to every instance

{workspace}
{setup}{limits}
# Without a score, a fresh reviewer decides when the work is done.
# score:
#   command: python3 bench.py   # its last line is the number
#   direction: minimize
#   editable: [solution.py]     # all else is scored as you gave it
"""


def write_starter(folder: Path) -> Path:
    file = folder / "task.yaml"
    if file.exists():
        raise InputError(f"{file} already exists, and was left as it is. Give another folder.")
    if (folder / harbor.FILE).exists() and (folder / "instruction.md").exists():
        raise InputError(
            f"{folder} is a Harbor task, which needs no task.yaml. "
            "Run it as it is, with --set model=NAME."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(_task_for(folder), "utf-8")
    except OSError as error:
        raise InputError(
            f"{file} cannot be written ({error.strerror}). Give another folder."
        ) from None
    return file


def recognised_project(file: Path) -> str | None:
    """Such as "a pytest project", with which each recipe's first line begins."""
    found = re.match(r"# For ([^.]+)\.", file.read_text("utf-8"))
    return found[1] if found else None


def _task_for(folder: Path) -> str:
    for recipe in _RECIPES:
        if text := recipe(folder):
            return text + _LIMITS.format(hours=8)
    workspace = (
        "workspace: .                    # copied for the agent, never changed"
        if any(folder.iterdir())
        else "# workspace: ./repo             # a folder or git URL; copied, never changed"
    )
    setup = pip_setup(existing(folder, "requirements.txt"))
    return _STARTER.format(workspace=workspace, setup=setup, limits=_LIMITS.format(hours=6))
