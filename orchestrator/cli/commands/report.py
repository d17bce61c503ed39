"""`report` and `watch`."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import RunName, RunsDir, locate
from orchestrator.cli.ui.console import complain, say
from orchestrator.errors import InputError

AnyRun = Annotated[
    str | None,
    typer.Argument(
        metavar="RUN", help="A run's folder, or its name in the runs folder. Default: every run."
    ),
]


def report(run: AnyRun = None, runs_dir: RunsDir = None) -> None:
    """Write a run's report.html and the index of all runs, and print where the page is."""
    from orchestrator.cli.ui.summary import short
    from orchestrator.report.write import write_index, write_report
    from orchestrator.settings import load_settings

    if run is None:
        say(short(_report_on_all(load_settings(runs_dir).runs_dir.resolve())))
        return
    folder = locate(run, runs_dir)
    say(short(write_report(folder)))
    try:
        write_index(folder.runs_dir)
    except (InputError, OSError) as error:
        complain(f"warning: {error}")


def _report_on_all(root: Path) -> Path:
    from orchestrator.journal.folder import all_runs
    from orchestrator.report.write import write_index, write_report

    if not (folders := all_runs(root)):
        raise InputError(f"There are no runs in {root}. Is --runs-dir right?")
    for folder in folders:
        try:
            write_report(folder)
        except (InputError, OSError) as error:
            complain(f"warning: {error}")
    return write_index(root)


def watch(run: RunName, runs_dir: RunsDir = None) -> None:
    """Follow a run from another terminal until it ends. Ctrl-C leaves the run going."""
    from orchestrator.cli.ui.progress import follow
    from orchestrator.cli.ui.summary import summary

    folder = locate(run, runs_dir)
    signal.signal(signal.SIGPIPE, lambda *_: os._exit(0))  # unlike a run, it ends with its reader
    try:
        status = follow(folder)
    except KeyboardInterrupt:
        say(f"\nNo longer watching. That does not stop {folder.name}; `orchestrate stop` does.")
        raise typer.Exit(130) from None
    if status.message:
        say(status.message)
    say(f"\n{summary(status, folder)}")
