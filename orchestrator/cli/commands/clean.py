"""`clean`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import RunsDir, locate
from orchestrator.cli.ui.console import say, warn
from orchestrator.errors import InputError
from orchestrator.support.text import one_line


def clean(
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="Clean up only after this run. Default: every run."),
    ] = None,
    yes: Annotated[
        bool,
        typer.Option("--yes", "-y", help="Do not ask before removing what a run could still use."),
    ] = False,
    everywhere: Annotated[
        bool, typer.Option("--all", help="Include runs that are outside the runs folder.")
    ] = False,
    snapshots: Annotated[
        bool,
        typer.Option(
            "--snapshots",
            help="Instead, delete the files of all snapshots but the first, best and latest.",
        ),
    ] = False,
    runs_dir: RunsDir = None,
) -> None:
    """Remove the containers, images and cached setups that runs left. Results are kept."""
    from orchestrator.runner.cleanup import leftovers, need, setup_name
    from orchestrator.settings import load_settings

    if snapshots:
        _clean_snapshots(run, everywhere, runs_dir)
        return
    if run:
        only = locate(run, runs_dir).path
        found = {path: xs for path, xs in leftovers(only.parent, warn=warn).items() if path == only}
    else:
        found = leftovers(load_settings(runs_dir).runs_dir.resolve(), everywhere, warn)
    for path, items in found.items():
        needed = need(path, items)
        name = one_line(setup_name(path) or path.name)
        if needed == "running":
            say(f"{name}: kept, because it is running.")
        elif needed == "resumable" and not (yes or _confirm_removal(f"{name} can be resumed, and")):
            say(f"{name}: kept, because it can be resumed. --yes removes it all the same.")
        elif needed == "moved" and not (
            yes or _confirm_removal(f"{name} is gone. If it was moved, it")
        ):
            say(
                f"{name}: kept, because its folder is gone and may only have been moved. If so, "
                "resume it where it is now. If you deleted it, --yes removes what it left."
            )
        elif needed == "cached" and not (yes or _confirm(f"Later runs would repeat the {name}.")):
            say(f"{name}: kept, because later runs can reuse it. --yes removes it all the same.")
        else:
            removed = set()
            for item in items:
                item.remove()
                say(f"{name}: removed {'another' if item.what in removed else 'a'} {item.what}.")
                removed.add(item.what)
    if not found:
        say("There is nothing to remove.")


def _clean_snapshots(run: str | None, everywhere: bool, runs_dir: Path | None) -> None:
    from orchestrator.journal.folder import Occupied, all_runs
    from orchestrator.runner.free_disk import free_disk
    from orchestrator.settings import load_settings
    from orchestrator.support.units import rough_size

    if everywhere:
        raise InputError("--snapshots cannot look for runs elsewhere. Use --runs-dir, not --all.")
    folders = [locate(run, runs_dir)] if run else all_runs(load_settings(runs_dir).runs_dir)
    for folder in folders:
        name = one_line(folder.name)
        try:
            freed = free_disk(folder)
        except Occupied:
            say(f"{name}: kept, because it is running.")
        except (InputError, OSError) as error:
            if run:
                raise
            warn(str(error))
        else:
            say(f"{name}: freed {rough_size(freed)}." if freed else f"{name}: nothing to free.")
    if not folders:
        say("There is nothing to remove.")


def _confirm_removal(what: str) -> bool:
    return _confirm(f"{what} would lose its jobs and installed packages.")


def _confirm(consequence: str) -> bool:
    return sys.stdin.isatty() and typer.confirm(f"{consequence} Remove?")
