"""`init`, `check` and `doctor`: getting a task ready."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import AsJson, RunsDir, Sets, TaskFile
from orchestrator.cli.ui.console import say, say_json, table, warn


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The project's folder. Default: the current one.")
    ] = Path(),
    example: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Copy this example task into DIR, such as circles."),
    ] = None,
    list_examples: Annotated[
        bool, typer.Option("--list-examples", help="List the examples, and write nothing.")
    ] = False,
) -> None:
    """Write a task.yaml for the project in a folder, or copy an example.

    It recognises autoresearch, OpenEvolve, ShinkaEvolve and pytest projects. Any other folder
    gets a task to fill in.
    """
    from orchestrator.task.examples import examples, find_example
    from orchestrator.task.init import recognised_project, write_starter

    folder = Path(os.path.expanduser(folder))
    if list_examples:
        say(table([(name, each.summary) for name, each in examples().items()]))
        say("\nTo copy one into a new folder:\n  orchestrate init DIR --example NAME")
        return
    if example is not None:
        file = shlex.quote(str(find_example(example).copy_to(folder)))
        say(f"Wrote {file}, with its workspace and grader. Try it for free:")
        say(f"  orchestrate run {file} --rehearse")
        return
    written = write_starter(folder)
    file = shlex.quote(str(written))
    if project := recognised_project(written):
        say(f"Wrote {file} for {project}. Check that its goal and score are what you want.")
    else:
        say(f"Wrote {file}. Fill in its goal, and its score if the work can be measured.")
    say(f"Then try it for free:\n  orchestrate run {file} --rehearse")


def check(task: TaskFile, as_json: AsJson = False, sets: Sets = None) -> None:
    """Validate a task, and print it with its strategy and defaults filled in."""
    from orchestrator.settings import load_settings
    from orchestrator.startup import preflight
    from orchestrator.task.load.loader import load_task, to_yaml

    loaded = load_task(task, sets or (), default_sandbox=load_settings().sandbox)
    preflight.check_task(loaded)
    if as_json:
        say_json(loaded.dump())
    else:
        say(to_yaml(loaded).rstrip())
    for warning in preflight.warnings(loaded):
        warn(warning)


def doctor(
    task: Annotated[
        Path | None,
        typer.Argument(
            metavar="TASK",
            help="Also try this task's setup, agent and model in a trial run, for a few cents.",
        ),
    ] = None,
    sets: Sets = None,
    runs_dir: RunsDir = None,
) -> None:
    """Test the sandbox, and predict whether a task will run and what it will cost."""
    from orchestrator.runner.doctor.checks import examine
    from orchestrator.settings import load_settings
    from orchestrator.task.load.loader import load_task

    settings = load_settings(runs_dir)
    loaded = load_task(task, sets or (), default_sandbox=settings.sandbox) if task else None
    healthy = True
    for finding in examine(loaded, sets or (), settings, lambda what: say(f"      {what}")):
        text = finding.text.replace("\n", "\n      ")
        say(f"{finding.level:5} {finding.subject}: {text}")
        healthy &= finding.level != "FAIL"
    raise typer.Exit(0 if healthy else 2)
