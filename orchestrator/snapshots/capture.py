"""Reads a workspace into the store. The workspace is untrusted and may change under us."""

import errno
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.snapshots import stamps
from orchestrator.snapshots.stamps import UNKNOWN, Stamps
from orchestrator.snapshots.store import Entry, Listing, Store
from orchestrator.support import file_times
from orchestrator.support.failpoints import crash_point
from orchestrator.support.file_times import CLOCK_TICK_NS, WRITTEN_BACK_NS
from orchestrator.support.files import open_folder, open_regular, permitted
from orchestrator.support.patterns import Pattern, descend_exclusions, split_exclusions

DEEPEST = 100

_WORTH_A_SYNC = 1 << 20  # bytes in one file
_MANY_FILES = 200  # worth a sync together

_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT)


class _Folder(msgspec.Struct, frozen=True, array_like=True):
    """What one folder held. While its stamps and its subfolders stay the same, so does `digest`."""

    stamps: bytes  # packed
    subfolders: Listing
    digest: bytes


_Index = dict[bytes, _Folder]  # by path


class SnapshotCapture:
    """Takes snapshots of one folder, reading only the files whose stamps have changed."""

    def __init__(self, store: Store, folder: Path, name: str, exclude: Sequence[str] = ()) -> None:
        self._store = store
        self._folder = folder
        self._exclude = split_exclusions(exclude)
        self._index_file = store.root / f"{name}.index"
        self._known: _Index = {}
        self._seen: _Index = {}
        self._stored: set[bytes] | None = None  # None if all that the index names is stored
        self._recent_files = 0  # read by this snapshot
        self._synced_at = 0
        self._last = ""
        self.skipped: list[str] = []  # what the latest snapshot could not hold
        with suppress(OSError, msgspec.DecodeError):  # it is only a cache
            self._known = msgspec.msgpack.decode(self._index_file.read_bytes(), type=_Index)

    def take(self) -> str:
        store = self._store
        self._seen = {}
        self.skipped = []
        self._recent_files = 0
        store.begin()
        # A snapshot that was cut short is in the index, but nothing kept its objects.
        self._stored = None if self._last in store.intact else store.digests()
        try:
            tree = self._read_folder(None, os.fsencode(self._folder), b"", self._exclude)
        except (FileNotFoundError, NotADirectoryError):
            tree = store.add_listing({})  # the agent deleted its workspace
        crash_point("snapshot")
        store.commit()
        is_changed = self._seen != self._known
        self._known = self._seen
        self._last = tree.hex()
        store.intact.add(self._last)
        if is_changed:
            self._index_file.write_bytes(msgspec.msgpack.encode(self._known))
        return self._last

    def _read_folder(
        self, parent: int | None, name: bytes, path: bytes, exclude: list[Pattern]
    ) -> bytes:
        with open_folder(parent, name, stat.S_IRUSR | stat.S_IXUSR) as folder:
            found, names = stamps.scan(folder, stamps.stamp_of)
            subfolders = {
                child: entry
                for child in map(os.fsencode, names)
                if (entry := self._read_or_skip(folder, child, path, exclude)[0])
            }
            known = self._known.get(path)
            is_same = known and (known.stamps, known.subfolders) == (stamps.pack(found), subfolders)
            if not (known and is_same and self._stored is None):
                files = self._read_files(folder, path, exclude, found)
                digest = self._store.add_listing(files | subfolders)
                known = _Folder(stamps.pack(found), subfolders, digest)
        self._seen[path] = known
        return known.digest

    def _read_files(
        self, folder: int, path: bytes, exclude: list[Pattern], found: Stamps
    ) -> Listing:
        """Sets to UNKNOWN each stamp in `found` that could miss the file's next change."""
        old_stamps, old_entries = self._remembered(path)
        files: Listing = {}
        for text, stamp in found.items():
            name = os.fsencode(text)
            entry = old_entries.get(name) if stamp and stamp == old_stamps.get(text) else None
            if entry is None:
                entry, is_settled = self._read_or_skip(folder, name, path, exclude)
                found[text] = stamp if is_settled else UNKNOWN
            if entry:
                files[name] = entry
        return files

    def _remembered(self, path: bytes) -> tuple[Stamps, Listing]:
        known = self._known.get(path)
        stored = self._stored
        if known is None or (stored is not None and known.digest not in stored):
            return {}, {}
        entries = self._store.listing(known.digest)
        if stored is not None:
            entries = {name: entry for name, entry in entries.items() if entry.ref in stored}
        return stamps.unpack(known.stamps), entries

    def _read_or_skip(
        self, folder: int, name: bytes, path: bytes, exclude: list[Pattern]
    ) -> tuple[Entry | None, bool]:
        """The entry, and whether its next change is sure to show in its stamp."""
        below = descend_exclusions(exclude, os.fsdecode(name))
        if below is None:
            return None, True
        try:
            return self._read(folder, name, path + name, below)
        except FileNotFoundError:
            return None, False
        except OSError as error:
            if error.errno in _OUT_OF_SPACE:
                raise
            self.skipped.append((path + name).decode(errors="replace"))
            return None, False

    def _read(
        self, folder: int, name: bytes, path: bytes, exclude: list[Pattern]
    ) -> tuple[Entry | None, bool]:
        info = os.stat(name, dir_fd=folder, follow_symlinks=False)
        mode = info.st_mode
        if stat.S_ISREG(mode):
            return self._read_file(folder, name, info)
        if stat.S_ISDIR(mode):
            if path.count(b"/") >= DEEPEST:
                raise OSError(errno.ELOOP, "nested too deeply")
            return Entry(mode, self._read_folder(folder, name, path + b"/", exclude)), False
        is_settled = info.st_ctime_ns + WRITTEN_BACK_NS < time.time_ns()
        if stat.S_ISLNK(mode):
            return Entry(mode, os.readlink(name, dir_fd=folder)), is_settled
        return Entry(mode) if stat.S_ISFIFO(mode) else None, is_settled  # a socket holds nothing

    def _read_file(self, folder: int, name: bytes, info: os.stat_result) -> tuple[Entry, bool]:
        with permitted(folder, name, stat.S_IRUSR):
            descriptor = open_regular(name, os.O_RDONLY, dir_fd=folder)
        try:
            is_settled = self._settle(descriptor, info)
            digest = self._store.add_file(descriptor, info.st_size)
        finally:
            os.close(descriptor)
        return Entry(info.st_mode, digest, info.st_mtime_ns), is_settled

    def _settle(self, file: int, info: os.stat_result) -> bool:
        """Make sure that a write from now on changes the stamp, unless a second read is cheaper."""
        next_tick = info.st_ctime_ns + CLOCK_TICK_NS
        now = time.time_ns()
        is_old = file_times.is_settled(info.st_ctime_ns, info.st_mtime_ns, now)
        if is_old or next_tick < self._synced_at:
            return True
        self._recent_files += 1
        is_large = info.st_size >= _WORTH_A_SYNC
        is_one_of_many = self._recent_files == _MANY_FILES
        if not ((is_large or is_one_of_many) and file_times.are_reliable(self._store.root)):
            return False
        time.sleep(min(max(next_tick - now, 0), CLOCK_TICK_NS) / 10**9)
        now = time.time_ns()
        if is_one_of_many:
            os.sync()
            self._synced_at = now
        else:
            try:
                os.fsync(file)
            except OSError:
                return False
        return next_tick <= now
