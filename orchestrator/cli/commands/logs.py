"""`logs`."""

from typing import Annotated

import typer

from orchestrator.cli.options import RunName, RunsDir, locate
from orchestrator.cli.ui.console import end_with_reader, say
from orchestrator.errors import InputError
from orchestrator.support.text import plural


def logs(
    run: RunName,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing until the run ends or pauses.")
    ] = False,
    instance: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Print only instance N.")
    ] = None,
    runs_dir: RunsDir = None,
) -> None:
    """Print a run's transcript: its prompts, replies, commands and their output."""
    from orchestrator.cli.ui.progress import events_until_end
    from orchestrator.cli.ui.transcript import TextTranscript
    from orchestrator.journal.events import InstanceEnded
    from orchestrator.journal.reader import JournalReader

    folder = locate(run, runs_dir)
    reader = JournalReader(folder.journal)
    transcript = TextTranscript()
    end_with_reader()
    for event in events_until_end(folder, reader) if follow else reader.events():
        if instance in (None, event.instance):
            if text := transcript.text_of(event, reader.state):
                say(text)
            if instance and isinstance(event, InstanceEnded):
                return
    count = len(reader.state.instances)
    if instance and instance > count:
        raise InputError(
            f"{folder.name} has no instance {instance}. It has had {plural(count, 'instance')}."
        )
