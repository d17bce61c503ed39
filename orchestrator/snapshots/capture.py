"""Reads a workspace into the store. The workspace is untrusted and may change under us."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from orchestrator.snapshots.store import Entry, Listing, Store
from orchestrator.support.failpoints import crash_point
from orchestrator.support.files import open_regular

DEEPEST = 100

# Timestamps can miss a write to a file that has only just changed: a coarse clock does for a
# moment, and an open mmap does until the kernel next writes the page back.
_CTIME_SETTLES_NS = 50 * 10**6
_MTIME_SETTLES_NS = 35 * 10**9

_Stamp = tuple[int, int, int, int]
_Index = dict[bytes, tuple[_Stamp, bytes]]  # path to stamp and digest
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT)


class SnapshotCapture:
    """Takes snapshots of one folder, reading only the files whose stamps have changed."""

    def __init__(self, store: Store, folder: Path, name: str) -> None:
        self._store = store
        self._folder = folder
        self._index_file = store.root / f"{name}.index"
        self._known: _Index = {}
        self._seen: _Index = {}
        self._now = 0
        self.skipped: list[str] = []  # what the latest snapshot could not hold
        with suppress(OSError, msgspec.DecodeError):  # it is only a cache
            self._known = msgspec.msgpack.decode(self._index_file.read_bytes(), type=_Index)
        self._sweeps = -1
        self._last = ""

    def take(self) -> str:
        self._seen = {}
        self.skipped = []
        self._now = time.time_ns()
        self._store.begin()
        if self._sweeps != self._store.sweeps and self._last not in self._store.kept:
            # A snapshot that was cut short is in the index, but nothing kept its objects.
            held = self._store.digests()
            self._known = {path: known for path, known in self._known.items() if known[1] in held}
        self._sweeps = self._store.sweeps
        try:
            tree = self._read_folder(None, os.fsencode(self._folder), b"", 0)
        except (FileNotFoundError, NotADirectoryError):
            tree = self._store.add_listing({})  # the agent deleted its workspace
        crash_point("snapshot")
        self._store.commit()
        if self._seen != self._known:
            self._known = self._seen
            self._index_file.write_bytes(msgspec.msgpack.encode(self._known))
        self._last = tree.hex()
        return self._last

    def _read_folder(self, parent: int | None, name: bytes, path: bytes, depth: int) -> bytes:
        listing: Listing = {}
        with _readable(parent, name, stat.S_IRUSR | stat.S_IXUSR):
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            try:
                for child in map(os.fsencode, os.listdir(folder)):
                    if entry := self._read_or_skip(folder, child, path + child, depth):
                        listing[child] = entry
            finally:
                os.close(folder)
        return self._store.add_listing(listing)

    def _read_or_skip(self, folder: int, name: bytes, path: bytes, depth: int) -> Entry | None:
        try:
            return self._read(folder, name, path, depth)
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno in _OUT_OF_SPACE:
                raise
            self.skipped.append(path.decode(errors="replace"))
            return None

    def _read(self, folder: int, name: bytes, path: bytes, depth: int) -> Entry | None:
        info = os.stat(name, dir_fd=folder, follow_symlinks=False)
        mode = info.st_mode
        if stat.S_ISREG(mode):
            return Entry(mode, self._read_file(folder, name, path, info), info.st_mtime_ns)
        if stat.S_ISDIR(mode):
            if depth >= DEEPEST:
                raise OSError(errno.ELOOP, "nested too deeply")
            return Entry(mode, self._read_folder(folder, name, path + b"/", depth + 1))
        if stat.S_ISLNK(mode):
            return Entry(mode, os.readlink(name, dir_fd=folder))
        return Entry(mode) if stat.S_ISFIFO(mode) else None  # sockets and devices hold nothing

    def _read_file(self, folder: int, name: bytes, path: bytes, info: os.stat_result) -> bytes:
        stamp = (info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)
        known = self._known.get(path)
        if known and known[0] == stamp:
            self._seen[path] = known
            return known[1]
        with _readable(folder, name, stat.S_IRUSR):
            descriptor = open_regular(name, os.O_RDONLY, dir_fd=folder)
        try:
            digest = self._store.add_file(descriptor, info.st_size)
        finally:
            os.close(descriptor)
        settled = max(info.st_ctime_ns + _CTIME_SETTLES_NS, info.st_mtime_ns + _MTIME_SETTLES_NS)
        if settled < self._now:
            self._seen[path] = (stamp, digest)
        return digest


@contextmanager
def _readable(folder: int | None, name: bytes, needed: int) -> Iterator[None]:
    """Lend the owner the permissions that reading takes, and take them back."""
    mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
    if mode & needed == needed or os.geteuid() == 0:
        yield
        return

    def set_mode(bits: int) -> None:
        with suppress(NotImplementedError, ValueError):  # it has just become a symlink
            os.chmod(name, stat.S_IMODE(bits), dir_fd=folder, follow_symlinks=False)

    set_mode(mode | needed)
    try:
        yield
    finally:
        set_mode(mode)
