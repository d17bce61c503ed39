"""`run` and `resume`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.detach import Background, fork_to_background
from orchestrator.cli.options import Detach, NoCache, RunName, RunsDir, Sets, TaskFile, locate
from orchestrator.cli.ui.console import complain, say

if TYPE_CHECKING:
    from orchestrator.journal.events import WindowOpened
    from orchestrator.journal.folder import RunFolder


def run(
    task: TaskFile,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The run's name. Default: the task's."),
    ] = None,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Test the task for free, with a script as the model.")
    ] = False,
    origin: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="RUN[@POINT]",
            help="Start from another run's files and note. "
            "A point is latest (the default), best, instance:2 or attempt:6.",
        ),
    ] = None,
    without_note: Annotated[
        bool, typer.Option("--without-note", help="With --from, leave that run's note behind.")
    ] = False,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Wait, and start at 22:00 or at 2031-03-01T22:00."),
    ] = None,
    detach: Detach = False,
    no_cache: NoCache = False,
    sets: Sets = None,
    runs_dir: RunsDir = None,
) -> None:
    """Run an agent on a task, until the task is done or the budget is spent."""
    background = fork_to_background() if detach else None

    from orchestrator.settings import load_settings
    from orchestrator.startup.create import create_run
    from orchestrator.startup.inherit import branch_from
    from orchestrator.startup.setup_cache import SetupCache
    from orchestrator.task.load.loader import load_task

    settings = load_settings(runs_dir)
    loaded = load_task(task, sets or (), default_sandbox=settings.sandbox)
    window = None if at is None else _starting_at(at)
    inherited = branch_from(origin, loaded, settings.runs_dir, rehearse, not without_note)
    folder = create_run(loaded, settings.runs_dir, name, rehearse, inherited)
    if no_cache:
        SetupCache.in_runs_dir(settings.runs_dir, loaded.name).clear()
    supervise(folder, window=window, background=background)


def _starting_at(text: str) -> "WindowOpened":
    from orchestrator.journal.events import WindowOpened
    from orchestrator.schedule.timetable import one_off

    start = one_off(text, datetime.now(UTC))
    return WindowOpened(start.isoformat(), until=None, budget={}, not_before=start)


def resume(
    run: RunName, detach: Detach = False, sets: Sets = None, runs_dir: RunsDir = None
) -> None:
    """Continue a run. --set can change its budget, limits, goal, model or hardware."""
    from orchestrator.cli.ui.restart_warning import pause_if_jobs_will_end

    folder = locate(run, runs_dir)
    pause_if_jobs_will_end(folder, sets or ())
    background = fork_to_background() if detach else None
    supervise(folder, sets or (), background=background)


def supervise(
    folder: "RunFolder",
    sets: Sequence[str] = (),
    window: "WindowOpened | None" = None,
    background: Background | None = None,
) -> None:
    from orchestrator.cli.ui.progress import display
    from orchestrator.cli.ui.summary import summary
    from orchestrator.runner.launch import launch
    from orchestrator.support.aio import run_interruptibly

    if background:
        background.leave_terminal(folder.name, folder.output, folder.path)
    with display(folder) as show:
        status = run_interruptibly(launch(folder, sets, [show], window))
    if status.message:
        complain(f"{'error: ' if status.state == 'failed' else ''}{status.message}")
    if status.reason != "bad_input":
        say(f"\n{summary(status, folder)}")
    raise typer.Exit(status.exit_code)
