"""A command's output file, kept small however much the command prints."""

import os
from pathlib import Path

from orchestrator.support.files import create_anew

LARGEST_FILE = 8 << 20


class Output:
    """Holds the file open from the start, so nothing that the command does to its name matters."""

    def __init__(self, path: Path, limit: int, margin: int, shared: bool = False) -> None:
        """Each end is `margin` bytes longer than its half of `limit`."""
        self._file = create_anew(path)
        if shared:  # with a command that runs as another user
            os.fchmod(self._file, 0o666)
        self._limit = limit
        self._end = limit // 2 + margin
        self._head = self._tail = b""
        self._dropped = 0

    @property
    def _on_disk(self) -> int:
        return os.fstat(self._file).st_size

    @property
    def size(self) -> int:
        """Of all that has been printed."""
        return self._dropped + self._on_disk

    def trim(self) -> None:
        """Empty a file that has grown large, keeping both ends. The command appends to it."""
        if self._on_disk > max(LARGEST_FILE, self._limit):
            self._head = self._head or os.pread(self._file, self._end, 0)
            size = self._on_disk
            self._tail = os.pread(self._file, 2 * self._end, max(size - self._end, 0))
            os.ftruncate(self._file, 0)
            self._dropped += size

    def ends(self) -> tuple[bytes, int, bytes]:
        """The start, the size of the whole, and the end. Short output is all in the start."""
        size = self._on_disk
        # A cut that saves little is not worth the step that it takes to read what was cut.
        if not self._dropped and size <= self._limit * 1.2:
            whole = os.pread(self._file, size, 0)
            return whole, len(whole), b""
        head = self._head or os.pread(self._file, self._end, 0)
        tail = self._tail + os.pread(self._file, self._end, max(size - self._end, 0))
        return head, self._dropped + size, tail

    def latest(self, most: int) -> bytes:
        """The last bytes so far."""
        return (self._tail + os.pread(self._file, most, max(self._on_disk - most, 0)))[-most:]

    def whole(self) -> bytes | None:
        if self._dropped or self._on_disk > LARGEST_FILE:
            return None
        return os.pread(self._file, LARGEST_FILE, 0)

    def destroy(self) -> None:
        # Deleting is not enough: a job that holds the file open keeps it readable in /proc.
        os.ftruncate(self._file, 0)
        os.close(self._file)
