"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import RunsDir
from orchestrator.cli.ui.console import say, warn


def export(
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN[@POINT]",
            help="A run's folder or name. POINT says which of its files: best (the default), "
            "latest, instance:2 or attempt:6.",
        ),
    ],
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the work into a new folder.")
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the work as a patch for git apply.")
    ] = None,
    branch: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Write the work as a new branch in your repository."),
    ] = None,
    repo: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The repository that gets the branch. Default: the workspace's source.",
        ),
    ] = None,
    latest: Annotated[
        bool,
        typer.Option("--latest", help="Export the workspace as it is now, not the best files."),
    ] = False,
    csv: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write attempts.csv and steps.csv into a new folder."),
    ] = None,
    atif: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write the conversations into a new folder, in Harbor's ATIF format.",
        ),
    ] = None,
    runs_dir: RunsDir = None,
) -> None:
    """Export a run's files as a folder, patch or branch, or its record as CSV or ATIF.

    Your working tree, index and existing branches are never touched.
    """
    from orchestrator.export.write import ExportRequest, export_run
    from orchestrator.journal.points import find_run_and_point
    from orchestrator.settings import load_settings

    source, point = find_run_and_point(run, load_settings(runs_dir).runs_dir)
    done = export_run(source, ExportRequest(latest, folder, patch, branch, repo, csv, atif, point))
    say("\n".join(done.lines))
    for warning in done.warnings:
        warn(warning)
