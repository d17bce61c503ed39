"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import RunName, RunsDir, locate
from orchestrator.cli.ui.console import complain, say


def export(
    run: RunName,
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the work into a new folder.")
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the work as a patch for git apply.")
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make a new branch in your repository.")
    ] = None,
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the branch goes. Default: the task's workspace."),
    ] = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="The workspace as it is now, rather than the best.")
    ] = False,
    csv: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write attempts.csv and steps.csv into a new folder."),
    ] = None,
    atif: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write ATIF trajectories into a new folder.")
    ] = None,
    runs_dir: RunsDir = None,
) -> None:
    """Bring home a run's work, or its record as CSV or ATIF.

    Your working tree, index and existing branches are never touched.
    """
    from orchestrator.export.write import ExportRequest, export_run

    wanted = ExportRequest(latest, folder, patch, branch, repo, csv, atif)
    done = export_run(locate(run, runs_dir), wanted)
    say("\n".join(done.lines))
    for warning in done.warnings:
        complain(f"warning: {warning}")
