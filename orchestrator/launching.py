"""The one way in which a run is set going, whoever asks: a command, a schedule or a comparison."""

from collections.abc import Sequence

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.status import Status
from orchestrator.journal.writing import Listener
from orchestrator.supervisor.session import resume_run


async def launch(
    folder: RunFolder,
    sets: Sequence[str] = (),
    listeners: Sequence[Listener] = (),
    night: e.WindowOpened | None = None,
) -> Status:
    """Supervise a run. If cancelled, it pauses the run and returns. Raises InputError."""
    return await resume_run(folder, sets, listeners, night)
