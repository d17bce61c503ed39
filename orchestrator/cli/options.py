"""The arguments and options that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from orchestrator.journal.folder import RunFolder

TaskFile = Annotated[
    Path, typer.Argument(metavar="TASK", help="A task.yaml, its folder, or a Harbor task folder.")
]
RunName = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's folder, or its name in the runs folder.")
]
Sets = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a task key, as in reset.every=45m. Repeatable."
    ),
]
RunsDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The runs folder. Default: ORCHESTRATE_RUNS_DIR, or ./runs."),
]
NoCache = Annotated[
    bool, typer.Option("--no-cache", help="Run setup again, even if setup.cache has its result.")
]
Detach = Annotated[
    bool,
    typer.Option(
        "--detach",
        help="Go on in the background once the work has started, so that you can log out.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def locate(run: str, runs_dir: Path | None) -> "RunFolder":
    from orchestrator.journal.folder import find_run
    from orchestrator.settings import load_settings

    return find_run(run, load_settings(runs_dir).runs_dir)


def locate_comparison(name: str, runs_dir: Path | None) -> "RunFolder | None":
    """The comparison of that name or folder, if it is one. It is locked as a run's folder is."""
    from orchestrator.journal.folder import COMPARISON, RunFolder
    from orchestrator.settings import load_settings

    for path in (Path(os.path.expanduser(name)), load_settings(runs_dir).runs_dir / name):
        if (path / COMPARISON).is_file():
            return RunFolder(path.resolve())
    return None
