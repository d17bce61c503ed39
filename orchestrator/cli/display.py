"""Shows a run as it goes: a live panel on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from orchestrator.cli.summary import REHEARSAL, limits, short
from orchestrator.cli.terminal import say
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.narration import narrate
from orchestrator.journal.state import RunState
from orchestrator.journal.writing import Listener


@contextmanager
def display(folder: RunFolder) -> Iterator[Listener]:
    """A listener for a journal's events."""
    if not sys.stdout.isatty():
        yield _lines(folder, say, lambda event: True)
        return
    from orchestrator.cli.panel import LivePanel

    with ExitStack() as stack, suppress(BrokenPipeError):
        panel = LivePanel(folder.name)
        stack.callback(panel.close)
        # Steps pass through the panel; only what is worth scrolling back for is printed.
        lines = _lines(folder, panel.print, lambda event: not _is_passing(event))

        def listen(event: e.Event, state: RunState) -> None:
            lines(event, state)
            panel.update(event, state)

        yield listen


def _is_passing(event: e.Event) -> bool:
    return isinstance(event, e.Replied) or (isinstance(event, e.Busy) and bool(event.instance))


def _lines(
    folder: RunFolder, write: Callable[[str], None], wanted: Callable[[e.Event], bool]
) -> Listener:
    def listen(event: e.Event, state: RunState) -> None:
        if isinstance(event, e.SupervisorStarted):
            write(heading(folder, state))
        elif wanted(event) and (line := narrate(event, state)):
            write(f"{event.time.astimezone():%H:%M:%S}  {line}")

    return listen


def heading(folder: RunFolder, state: RunState) -> str:
    task = state.task
    model = REHEARSAL if state.created.rehearsal else f"model     {task.model.name}"
    where = f"run       {short(folder.path)} ({task.strategy}, in {task.sandbox.kind})"
    return f"{where}\n{model}\n{limits(task)}\n"
