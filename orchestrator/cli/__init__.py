"""The `orchestrate` command: parse, call, print. Commands import what they need when they run."""

import gc
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from orchestrator.cli import lazy_sdks
from orchestrator.cli.commands import (
    clean,
    compare,
    control,
    diagnose,
    export,
    lessons,
    logs,
    reference,
    report,
    run,
    schedule,
    serve,
    shell,
    status,
    task,
)
from orchestrator.cli.ui.console import complain
from orchestrator.errors import OrchestrateError

app = typer.Typer(
    name="orchestrate",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

COMMANDS: dict[str, Callable[..., None]] = {
    "init": task.init,
    "check": task.check,
    "doctor": task.doctor,
    "strategies": reference.strategies,
    "schema": reference.schema,
    "run": run.run,
    "resume": run.resume,
    "pause": control.pause,
    "stop": control.stop,
    "reset": control.reset,
    "steer": control.steer,
    "note": control.note,
    "shell": shell.shell,
    "list": status.list_runs,
    "status": status.status,
    "watch": report.watch,
    "logs": logs.logs,
    "report": report.report,
    "serve": serve.serve,
    "diagnose": diagnose.diagnose,
    "export": export.export,
    "clean": clean.clean,
    "schedule": schedule.schedule,
    "compare": compare.compare,
}


class _Command(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        """Without the Python types and the braces that Typer puts around arguments."""
        text = re.sub(r"\{([A-Z_]+)\}", r"\1", super().get_help(ctx))
        return re.sub(
            r"(?m)^(  [A-Z_]+)( <\S+>)", lambda found: found[1].ljust(len(found[0])), text
        )


def _add_commands(group: typer.Typer, commands: dict[str, Callable[..., None]]) -> typer.Typer:
    for name, command in commands.items():
        summary = str(command.__doc__).partition("\n")[0]  # given, so that it is not cut short
        group.command(name, cls=_Command, short_help=summary)(command)
    return group


_add_commands(app, COMMANDS).add_typer(
    _add_commands(typer.Typer(no_args_is_help=True), lessons.COMMANDS),
    name="lessons",
    help=lessons.SUMMARY,
    short_help=lessons.SUMMARY,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"orchestrate {version('memento-orchestrator')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Run an agent for hours, wiping its context on a schedule and carrying over only a note.

    The agent's work between two wipes is called an instance.

    Exit codes: 0 finished, 1 failed, 2 bad input, 3 stopped and resumable, 130 paused.
    """


def main() -> None:
    gc.set_threshold(50_000)  # an SDK's import makes many objects, and no garbage
    lazy_sdks.install()
    try:
        app(prog_name="orchestrate")
    except OrchestrateError as error:
        complain(f"error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        complain(f"error: {error}")
        sys.exit(1)
