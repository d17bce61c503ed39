"""`diagnose`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import AsJson, RunsDir, locate
from orchestrator.cli.ui.console import say, say_json, warn
from orchestrator.errors import InputError

Source = Annotated[
    str,
    typer.Argument(
        metavar="RUN_OR_FILE",
        help="A run, an ATIF trajectory, a Claude Code transcript or a Pi session.",
    ),
]


def diagnose(source: Source, as_json: AsJson = False, runs_dir: RunsDir = None) -> None:
    """Show where an agent was stuck, and when a reset was due."""
    from orchestrator.diagnose.importers.detect import diagnose_file
    from orchestrator.diagnose.run import diagnose_run
    from orchestrator.diagnose.text import in_words

    path = Path(os.path.expanduser(source))
    if path.is_dir() and (path / "trajectory.json").is_file():  # as `export` and Harbor write it
        path /= "trajectory.json"
    if path.is_file():
        diagnosis = diagnose_file(path)
    else:
        try:
            folder = locate(source, runs_dir)
        except InputError as error:
            raise InputError(f"{source} is not a file. {error}") from None
        diagnosis = diagnose_run(folder)
    for warning in diagnosis.warnings:
        warn(warning)
    if as_json:
        say_json(diagnosis.to_dict())
    else:
        say(in_words(diagnosis))
