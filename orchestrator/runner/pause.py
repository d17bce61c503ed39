"""Pauses a run or a comparison from another process, as Ctrl-C does from its own terminal."""

import time

from orchestrator.errors import OrchestrateError
from orchestrator.journal.folder import RunFolder

LONGEST_WAIT = 120.0  # seconds; the supervisor allows a sandbox that hangs a minute


def pause_run(folder: RunFolder, timeout: float = LONGEST_WAIT) -> bool:
    """Return once the run has paused, or False at once if it was not running.

    `folder` may also be a comparison's. Blocks. Raises OrchestrateError after `timeout`.
    """
    if not folder.is_locked():
        return False
    deadline = time.monotonic() + timeout
    with folder.asking_to_pause():
        while folder.is_locked():
            if time.monotonic() > deadline:
                raise OrchestrateError(
                    f"{folder.name} has not paused after {timeout:g} seconds. Its process may be "
                    "suspended, or an older version's. Ending it with `kill` pauses the run too."
                )
            time.sleep(0.05)
    return True
