"""Starts `orchestrate run` or `resume` for a person, so that no run is a child of the server."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder
from orchestrator.support.text import clip, printable

_LONGEST_WAIT = 20.0  # a start that builds an image takes longer, and its page shows how it goes


def start_detached(folder: RunFolder, command: str, flags: Sequence[str], target: Path) -> bool:
    """Returns once the run's folder is there: False if it is still starting.

    Raises InputError, with what the command said.
    """
    # -P: nothing is to be imported from the working folder.
    words = [sys.executable, "-P", "-m", "orchestrator", command, "--detach", *flags]
    # A file and a session of its own, or the end of this server would reach a run as it starts.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                [*words, f"--runs-dir={folder.runs_dir}", "--", str(target)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except ValueError:
            raise InputError("A field holds a character that is not text. Remove it.") from None
        while process.returncode is None:
            try:
                process.wait(_LONGEST_WAIT)
            except subprocess.TimeoutExpired:
                if folder.journal.exists():
                    return False
        if process.returncode == 0:
            return True
        output.seek(0)
        said = printable(output.read().decode(errors="replace")).strip()
        raise InputError(clip(said.removeprefix("error: "), 4000))
