"""`shell`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.options import RunName, RunsDir
from orchestrator.cli.ui.console import complain, warn
from orchestrator.errors import InputError

if TYPE_CHECKING:
    from orchestrator.journal.folder import RunFolder


def shell(
    run: RunName,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="COMMAND", help="What to run, after --. Default: a shell."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="POINT",
            help="Enter a copy of the files at this point: best, latest, instance:2 or attempt:6.",
        ),
    ] = None,
    lane: Annotated[
        int | None, typer.Option(metavar="N", help="The lane to enter, if the run has forked.")
    ] = None,
    runs_dir: RunsDir = None,
) -> None:
    """Open a shell in a run's sandbox, or in a throwaway copy if it is not running.

    It exits with the command's code: orchestrate shell kernel -- git log --oneline
    """
    from orchestrator.journal.points import find_run_and_point
    from orchestrator.settings import load_settings
    from orchestrator.support.aio import run_interruptibly

    folder, named = find_run_and_point(run, load_settings(runs_dir).runs_dir)
    if sum(choice is not None for choice in (named, at, lane)) > 1:
        raise InputError("Give only one of RUN@POINT, --at and --lane.")
    # One word is a line for the shell, as in -- 'make | tail'.
    command = words[0] if words and len(words) == 1 else shlex.join(words or ())
    point = named if at is None else at
    raise typer.Exit(run_interruptibly(_enter(folder, command, point, lane)))


async def _enter(folder: "RunFolder", command: str, point: str | None, lane: int | None) -> int:
    from orchestrator.cli.ui.terminal import interact
    from orchestrator.journal.inbox import OpenShell
    from orchestrator.journal.reader import JournalReader
    from orchestrator.runner.shell import RunSandboxes, choose_lane
    from orchestrator.supervisor.control import deliver
    from orchestrator.support.aio import CutOff, in_thread, run_until, when

    def tell(text: str) -> None:
        if not command:
            complain(text)

    is_supervised = folder.is_locked()
    state = JournalReader(folder.journal, skim=True).read()
    lane = choose_lane(state, lane)
    sandboxes = RunSandboxes(folder, state, warn)
    if point is not None or state.ended or not is_supervised:
        copy = sandboxes.copy_of_lane(lane) if point is None else sandboxes.copy_at(point)
        async with copy as sandbox:
            name = folder.name if point is None else f"{folder.name}@{point}"
            tell(f"This is a copy of {name}. It is deleted when you leave.")
            return await interact(sandbox, command)

    await in_thread(deliver, folder, OpenShell(lane, command))
    tell(f"This is the live sandbox of {folder.name}. The agent sees what you change.")
    try:
        has_left = when(lambda: not folder.is_locked())
        return await run_until(has_left, interact(sandboxes.of_lane(lane), command))
    except CutOff:  # a paused sandbox is frozen, and the shell with it
        complain(f"\n{folder.name} is no longer running, so the shell was closed.")
        return 1
