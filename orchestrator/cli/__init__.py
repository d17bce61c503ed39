"""The `orchestrate` command: parse, call, print. Commands import what they need when they run."""

import gc
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from orchestrator.cli import (
    cleaning,
    comparing,
    diagnosing,
    exporting,
    listing,
    reference,
    reporting,
    running,
    scheduling,
    steering,
    tasks,
)
from orchestrator.cli.terminal import complain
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
    "init": tasks.init,
    "check": tasks.check,
    "doctor": tasks.doctor,
    "strategies": reference.strategies,
    "schema": reference.schema,
    "run": running.run,
    "resume": running.resume,
    "stop": steering.stop,
    "reset": steering.reset,
    "steer": steering.steer,
    "note": steering.note,
    "list": listing.list_runs,
    "status": listing.status,
    "watch": reporting.watch,
    "report": reporting.report,
    "diagnose": diagnosing.diagnose,
    "export": exporting.export,
    "clean": cleaning.clean,
    "schedule": scheduling.schedule,
    "compare": comparing.compare,
}


class _Command(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        """Without the Python types and the braces that Typer puts around arguments."""
        text = re.sub(r"\{([A-Z_]+)\}", r"\1", super().get_help(ctx))
        return re.sub(
            r"(?m)^(  [A-Z_]+)( <\S+>)", lambda found: found[1].ljust(len(found[0])), text
        )


for name, command in COMMANDS.items():
    summary = str(command.__doc__).partition("\n")[0]  # given, so that it is not cut short
    app.command(name, cls=_Command, short_help=summary)(command)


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

    Exit codes: 0 finished, 1 failed, 2 bad input, 3 stopped and resumable, 130 interrupted.
    """


def main() -> None:
    gc.set_threshold(50_000)  # an SDK's import makes many objects, and no garbage
    try:
        app(prog_name="orchestrate")
    except OrchestrateError as error:
        complain(f"error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        complain(f"error: {error}")
        sys.exit(1)
