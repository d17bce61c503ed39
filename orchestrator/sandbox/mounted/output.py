"""A command's output file, kept small however much the command prints."""

import os
from pathlib import Path

from orchestrator.journal.redaction import Redactor
from orchestrator.support.files import create_anew

LARGEST_FILE = 8 << 20


class Output:
    """Holds the file open from the start, so nothing that the command does to its name matters."""

    def __init__(self, path: Path, limit: int, redactor: Redactor, shared: bool = False) -> None:
        self._file = create_anew(path)
        if shared:  # with a command that runs as another user
            os.fchmod(self._file, 0o666)
        self._limit = limit
        self._redactor = redactor
        self._end = limit // 2 + redactor.longest  # enough to see a secret that a cut would split
        self._head = self._tail = b""
        self._dropped = 0

    @property
    def _on_disk(self) -> int:
        return os.fstat(self._file).st_size

    def trim(self) -> None:
        """Empty a file that has grown large, keeping both ends. The command appends to it."""
        if self._on_disk > max(LARGEST_FILE, self._limit):
            self._head = self._head or os.pread(self._file, self._end, 0)
            size = self._on_disk
            self._tail = os.pread(self._file, 2 * self._end, max(size - self._end, 0))
            os.ftruncate(self._file, 0)
            self._dropped += size

    def ends(self) -> tuple[bytes, int, bytes]:
        """The start, the number of bytes left out, and the end. Secrets are masked."""
        mask = self._redactor.redact_bytes
        size = self._on_disk
        half = self._limit // 2
        # A cut that saves little is not worth the step that it takes to read what was cut.
        if not self._dropped and size <= self._limit * 1.2:
            return mask(os.pread(self._file, size, 0)), 0, b""
        head = self._head or os.pread(self._file, self._end, 0)
        tail = self._tail + os.pread(self._file, self._end, max(size - self._end, 0))
        head = head[: self._redactor.around(head, half)[0]]
        tail = tail[self._redactor.around(tail, max(len(tail) - half, 0))[1] :]
        return mask(head), self._dropped + size - len(head) - len(tail), mask(tail)

    def latest(self, most: int) -> bytes:
        """The last bytes so far. Secrets are not masked."""
        return (self._tail + os.pread(self._file, most, max(self._on_disk - most, 0)))[-most:]

    def whole(self) -> bytes | None:
        if self._dropped or self._on_disk > LARGEST_FILE:
            return None
        return self._redactor.redact_bytes(os.pread(self._file, LARGEST_FILE, 0))

    def destroy(self) -> None:
        # Deleting is not enough: a job that holds the file open keeps it readable in /proc.
        os.ftruncate(self._file, 0)
        os.close(self._file)
