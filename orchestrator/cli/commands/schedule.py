"""`schedule`."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from heapq import merge
from itertools import islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.detach import fork_to_background
from orchestrator.cli.options import Detach, RunsDir, Sets
from orchestrator.cli.ui.console import say, warn
from orchestrator.errors import InputError

if TYPE_CHECKING:
    from orchestrator.settings import Settings
    from orchestrator.task.schema import Task


class Service(StrEnum):
    """The service managers for which a definition can be printed."""

    systemd = "systemd"
    launchd = "launchd"


def schedule(
    tasks: Annotated[
        list[Path], typer.Argument(metavar="TASK", help="Task files that have a `schedule`.")
    ],
    coming: Annotated[
        int | None,
        typer.Option(
            "--next", metavar="N", min=1, max=1000, help="Print the next N starts, and exit."
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="J", min=1, help="How many runs may go at once. Default: no limit."),
    ] = None,
    service: Annotated[
        Service | None,
        typer.Option(
            metavar="KIND", help="Print a systemd or launchd service for this command, and exit."
        ),
    ] = None,
    detach: Detach = False,
    sets: Sets = None,
    runs_dir: RunsDir = None,
) -> None:
    """Run tasks night after night, each by its `schedule`."""
    if coming and service:
        raise InputError("--next and --service each print something and exit. Give one of them.")
    if detach and (coming or service):
        raise InputError("--next and --service print something and exit, so leave out --detach.")
    background = fork_to_background() if detach else None

    from orchestrator.settings import load_settings

    settings = load_settings(runs_dir)
    sets = sets or []
    files = list(dict.fromkeys(Path(os.path.abspath(os.path.expanduser(task))) for task in tasks))
    loaded, problems = _load(files, sets, settings)
    if problems and (coming or service):
        raise InputError("\n".join(problems))
    if coming:
        _print_starts(list(loaded.values()), coming)
    elif service:
        flags = [f"--runs-dir={settings.runs_dir}", *(f"--set={each}" for each in sets)]
        _print_service(service, [*map(str, files), *flags, *([f"--jobs={jobs}"] if jobs else [])])
        _warn_of_service(loaded)
    else:
        from orchestrator.schedule.ledger import output_log
        from orchestrator.schedule.scheduler import Scheduler
        from orchestrator.support.aio import run_interruptibly

        problems += _readiness_problems(loaded)
        # After a reboot, one spoilt file must not cost the other tasks their night.
        if len(problems) == len(files):
            raise InputError("\n".join(problems))
        for problem in problems:
            warn(problem)
        if background:
            first = next(iter(loaded.values()))
            background.leave_terminal("The scheduler", output_log(settings.runs_dir, first.name))
        run_interruptibly(Scheduler(files, sets, settings, _tell, jobs).serve())


def _load(
    files: Sequence[Path], sets: Sequence[str], settings: "Settings"
) -> tuple[dict[Path, "Task"], list[str]]:
    """The tasks that load, and what is wrong with the others."""
    from orchestrator.schedule.load import load_scheduled

    loaded = dict[Path, "Task"]()
    problems = []
    for file in files:
        try:
            taken = {task.name: other for other, task in loaded.items()}
            loaded[file] = load_scheduled(file, sets, settings, taken)
        except InputError as error:
            problems.append(_with_file_name(file, error))
    return loaded, problems


def _readiness_problems(tasks: Mapping[Path, "Task"]) -> Iterator[str]:
    from orchestrator.schedule.load import check_ready

    for file, task in tasks.items():
        try:
            check_ready(task)
        except InputError as error:
            yield _with_file_name(file, error)


def _with_file_name(file: Path, error: InputError) -> str:
    return str(error) if str(file) in str(error) else f"{file}: {error}"


def _print_starts(tasks: Sequence["Task"], count: int) -> None:
    from orchestrator.schedule.load import schedule_of
    from orchestrator.schedule.timetable import Timetable

    now = datetime.now(UTC)
    starts = [zip(Timetable(schedule_of(t)).starts(now), repeat(t.name)) for t in tasks]
    for start, name in islice(merge(*starts), count):
        say(f"{start.isoformat()}  {name}" if len(tasks) > 1 else start.isoformat())


def _print_service(service: Service, arguments: Sequence[str]) -> None:
    from orchestrator.schedule.service import launchd_plist, systemd_unit
    from orchestrator.settings import secrets

    # -P: nothing is to be imported from the working folder.
    command = [sys.executable, "-P", "-m", "orchestrator", "schedule", *arguments]
    if any(secret in word for secret in secrets() for word in command):
        raise InputError("A --set holds one of your API keys. Remove it; keys belong in .env.")
    write = systemd_unit if service is Service.systemd else launchd_plist
    say(write(command, Path.cwd(), os.environ.get("PATH", os.defpath)))


def _warn_of_service(tasks: Mapping[Path, "Task"]) -> None:
    """Now, since a service that cannot start tells nobody."""
    from orchestrator.schedule.service import unseen_engine_variables, unseen_variables

    for problem in _readiness_problems(tasks):
        warn(problem)
    if unseen := sorted({name for task in tasks.values() for name in unseen_variables(task)}):
        warn(f"The service will not see {', '.join(unseen)}. Put each in .env.")
    if unseen := sorted(
        {name for task in tasks.values() for name in unseen_engine_variables(task)}
    ):
        warn(
            f"The service will not see {', '.join(unseen)}, so its sandboxes may start on another "
            "machine than yours do. Set each in the service's definition, beside PATH."
        )


def _tell(name: str, line: str) -> None:
    say(f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S}  {name}  {line}")
