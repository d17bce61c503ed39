"""The arguments and options that several commands share."""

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
    bool, typer.Option("--no-cache", help="Discard what setup.cache has kept, and run setup anew.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def locate(run: str, runs_dir: Path | None) -> "RunFolder":
    from orchestrator.journal.folder import find_run
    from orchestrator.settings import load_settings

    return find_run(run, load_settings(runs_dir).runs_dir)
