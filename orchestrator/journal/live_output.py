"""The latest output of the commands that are running, for other processes to show.

The journal gets a command's output only when it ends. Until then the supervisor keeps the last of
it here. It does the masking too, since only it is sure to know the run's secrets.
"""

import os
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.redaction import Redactor
from orchestrator.support.files import create_anew, open_regular, remove
from orchestrator.support.text import printable

_SHOWN = 6000  # bytes
_MOST_COMMANDS = 64


@dataclass(frozen=True)
class LiveOutput:
    """The end of what one running command has printed."""

    sandbox: str  # such as lane-1 or score-1
    text: str


def publish(folder: RunFolder, sandbox: str, command: str, data: bytes, mask: Redactor) -> None:
    """`data` is the raw end of the output, or empty once the command is over. Never raises."""
    path = folder.live_output / f"{sandbox}.{command}"
    with suppress(OSError):
        if not data:
            path.unlink()
            return
        start = mask.around(data, max(len(data) - _SHOWN, 0))[1]
        draft = path.with_name(f".{command}")
        os.close(create_anew(draft, mask.redact_unfinished(data[start:])))
        draft.replace(path)


def clear(folder: RunFolder) -> None:
    """Remove what a crash has left."""
    with suppress(OSError):
        remove(folder.live_output)


def read(folder: RunFolder) -> list[LiveOutput]:
    """An agent in a host sandbox can write here, so no link is followed and no FIFO is opened."""
    found = []
    with suppress(OSError):
        parent = os.open(folder.live_output, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for name in sorted(os.listdir(parent))[:_MOST_COMMANDS]:
                if not name.startswith(".") and (text := _text(parent, name)):
                    found.append(LiveOutput(name.rpartition(".")[0], text))
        finally:
            os.close(parent)
    return found


def _text(parent: int, name: str) -> str:
    try:
        with open(open_regular(os.fsencode(name), os.O_RDONLY, dir_fd=parent), "rb") as file:
            data = file.read(2 * _SHOWN)
    except OSError:  # the command has just ended, or this is no plain file
        return ""
    # A progress bar draws over its line, and only the last drawing is wanted.
    lines = (line.rstrip(b"\r").rpartition(b"\r")[2] for line in data.split(b"\n"))
    return printable(b"\n".join(lines).decode(errors="replace")).rstrip()
