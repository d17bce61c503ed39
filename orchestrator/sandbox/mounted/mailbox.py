"""The supervisor's side of `score` and `wait-for`. The agent can write anything in this folder."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.support.files import create_anew, open_regular, remove, write_whole
from orchestrator.support.text import one_line


class FolderMailbox:
    """Implements `Mailbox` with files in the shared folder."""

    def __init__(self, sandbox_folder: Path) -> None:
        self._folder = sandbox_folder / "mail"
        self._answered: Path | None = None

    def waiting(self) -> list[str]:
        try:
            with os.scandir(self._folder) as entries:
                requests = [entry for entry in entries if entry.name.endswith(".req")]
                requests.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime_ns)
        except OSError:
            return []
        return [entry.name.removesuffix(".req") for entry in requests]

    def read(self, name: str) -> str:
        try:
            with open(open_regular(self._folder / f"{name}.req", os.O_RDONLY), "rb") as file:
                return one_line(file.read(2000).decode(errors="replace"), 300)
        except OSError:
            return ""

    def answer(self, name: str, ok: bool, text: str) -> None:
        self._answered = self._folder / f"{name}.res"
        with suppress(OSError):
            os.close(create_anew(self._answered, f"{0 if ok else 1}\n{text}\n".encode()))
        with suppress(OSError):
            remove(self._folder / f"{name}.req")

    def is_collected(self) -> bool:
        return not (self._answered and os.path.lexists(self._answered))

    def seconds_since_wait(self) -> float:
        try:
            return max(time.time() - (self._folder / "waiting").lstat().st_mtime, 0)
        except OSError:
            return math.inf

    def set_wake_reason(self, why: str | None) -> None:
        with suppress(OSError):
            if why is None:
                remove(self._folder / "wake")
            else:
                write_whole(self._folder / "wake", why.encode())
