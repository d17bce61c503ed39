"""`report` and `watch`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import RunsDir, locate, locate_comparison
from orchestrator.cli.ui.console import end_with_reader, say, warn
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
        warn(str(error))


def _report_on_all(root: Path) -> Path:
    from orchestrator.journal.folder import all_runs
    from orchestrator.report.write import write_index, write_report

    if not (folders := all_runs(root)):
        raise InputError(f"There are no runs in {root}. Is --runs-dir right?")
    for folder in folders:
        try:
            write_report(folder)
        except (InputError, OSError) as error:
            warn(str(error))
    return write_index(root)


def watch(run: AnyRun = None, runs_dir: RunsDir = None) -> None:
    """Follow a run, a comparison or every run, until it ends. Ctrl-C leaves it going."""
    from orchestrator.cli.ui.overview import follow_all
    from orchestrator.settings import load_settings

    end_with_reader()
    try:
        if run is None:
            follow_all(load_settings(runs_dir).runs_dir.resolve())
        elif comparison := locate_comparison(run, runs_dir):
            follow_all(comparison.path)
        else:
            _watch_run(run, runs_dir)
    except KeyboardInterrupt:
        say("\nNo longer watching. That ends no run; `orchestrate pause` and `stop` do.")
        raise typer.Exit(130) from None


def _watch_run(run: str, runs_dir: Path | None) -> None:
    from orchestrator.cli.ui.progress import follow
    from orchestrator.cli.ui.summary import summary

    folder = locate(run, runs_dir)
    status = follow(folder)
    if status.message:
        say(status.message)
    say(f"\n{summary(status, folder)}")
