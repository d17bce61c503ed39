"""Keeps the machine from falling asleep, where the system has a way."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def kept_awake() -> Iterator[None]:
    """Best effort. The hold lasts while `cat` reads our pipe, so it ends even if we are killed."""
    holder = None
    if inhibitor := _inhibitor():
        with suppress(OSError):
            holder = subprocess.Popen(
                [*inhibitor, "cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # with no terminal, it cannot ask for a password
            )
    try:
        yield
    finally:
        if holder:  # closes the pipe and collects the process, without holding up an event loop
            threading.Thread(target=holder.communicate, daemon=True).start()


def _inhibitor() -> list[str] | None:
    if shutil.which("caffeinate"):
        return ["caffeinate", "-i", "-s"]
    if os.path.isdir("/run/systemd/system"):  # systemd is running, and not merely installed
        return ["systemd-inhibit", "--what=sleep", "--who=orchestrate", "--why=A run is under way"]
    return None
