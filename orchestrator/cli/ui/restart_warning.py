"""Gives a person at a terminal the time to call off a change that would end a run's jobs."""

import sys
import time
from collections.abc import Sequence

from orchestrator.cli.ui.console import say
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.startup import overrides

PAUSE = 10  # seconds


def pause_if_jobs_will_end(folder: RunFolder, sets: Sequence[str]) -> None:
    """It asks no question, which could leave a run waiting all night. Raises InputError."""
    if not sets or not sys.stdout.isatty() or folder.is_locked():
        return
    state = JournalReader(folder.journal, skim=True).read()
    if overrides.ends_jobs(state, overrides.requested_task(folder, state, sets)):
        say(f"{overrides.JOBS_WILL_END} To change nothing, press Ctrl-C within {PAUSE} seconds.")
        time.sleep(PAUSE)
