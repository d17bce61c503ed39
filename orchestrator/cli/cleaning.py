"""`clean`."""

import sys
from typing import Annotated

import typer

from orchestrator.cli.options import RunsDir, locate
from orchestrator.cli.terminal import say
from orchestrator.text import one_line


def clean(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="Only this run's.")] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Also those that a resumable run needs, unasked.")
    ] = False,
    everywhere: Annotated[
        bool, typer.Option("--all", help="Also those of runs outside the runs folder.")
    ] = False,
    runs_dir: RunsDir = None,
) -> None:
    """Remove our containers and saved images. Results are never touched."""
    from orchestrator.settings import load_settings
    from orchestrator.supervisor.cleaning import leftovers, need

    if run:
        only = locate(run, runs_dir).path
        found = {path: xs for path, xs in leftovers(only.parent).items() if path == only}
    else:
        found = leftovers(load_settings(runs_dir).runs_dir.resolve(), everywhere)
    for path, items in found.items():
        needed, name = need(path), one_line(path.name)
        if needed == "running":
            say(f"{name}: kept, because it is running.")
        elif needed == "resumable" and not (yes or _agrees(name)):
            say(f"{name}: kept, because it can be resumed. --yes removes it all the same.")
        else:
            for item in items:
                item.remove()
                say(f"{name}: removed a {item.what}.")
    if not found:
        say("There is nothing to remove.")


def _agrees(name: str) -> bool:
    question = f"{name} can be resumed, and would lose its jobs and installed packages. Remove?"
    return sys.stdin.isatty() and typer.confirm(question)
