"""Keeps a folder equal to one snapshot after another, by writing only what differs.

Whoever uses the folder in between may change anything in it. A file stays only if its stamp is
still the one that it had when it was written. The stamps are kept in memory, so after a crash
nothing is trusted.
"""

import fcntl
import os
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.snapshots import stamps
from orchestrator.snapshots.store import Entry, Listing, Store, decode_listing, encode_listing
from orchestrator.snapshots.trees import create
from orchestrator.support.failpoints import crash_point
from orchestrator.support.file_times import are_reliable, wait_for_tick
from orchestrator.support.files import open_folder, remove

Copies = dict[Entry, Path]  # files that were written ahead of time, to be moved into place

_FS_IOC_GETFLAGS = 0x80086601
_FS_INDEX_FL = 0x1000  # ext4 sets it by itself, on a folder that has grown


@dataclass
class _Folder:
    """What is known to be in one folder of the mirror."""

    digest: bytes | None = None  # of the listing that it equals, with all that is below it
    entries: bytes = encode_listing({})
    stamps: bytes = stamps.pack({})
    subfolders: dict[bytes, "_Folder"] = field(default_factory=dict)
    attributes: tuple[object, ...] = ()
    ctime_ns: int = 0


@dataclass(frozen=True)
class _Place:
    """A name in an open folder. A path alone may be too long to open."""

    parent: int | None
    name: bytes
    path: Path

    def child(self, folder: int, name: bytes) -> "_Place":
        return _Place(folder, name, self.path / os.fsdecode(name))

    def stat(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.parent, follow_symlinks=False)


class Mirror:
    """One such folder. No process may write in it while a method runs."""

    def __init__(self, owner: tuple[int, int] | None = None, hides_reads: bool = True) -> None:
        """With `hides_reads`, the next user cannot tell which files the last one read."""
        self._stamp = stamps.stamp_with_atime if hides_reads else stamps.stamp_of
        self._owner = owner  # the user and group of its files, if they are not ours
        self._top: _Folder | None = None
        self._is_clean = False
        self._trusts_stamps = False

    def clean(self, path: Path) -> bool:
        """Delete all that is no longer as it was written. False if nothing can be kept."""
        top = self._top
        self._top = None
        with suppress(OSError):
            if top and self._clean(top, _Place(None, os.fsencode(path), path)):
                self._top = top
        self._is_clean = True
        return self._top is not None

    def update(self, store: Store, tree: str, path: Path, copies: Copies | None = None) -> bool:
        """Make the folder a copy of a snapshot. False if the folder itself had to be replaced."""
        if not self._is_clean:
            self.clean(path)
        kept = self._top
        self._top = None  # until it is whole
        self._is_clean = False
        place = _Place(None, os.fsencode(path), path)
        if kept is None:
            remove(path)
            path.mkdir(parents=True)
            self._give_away(place)
            self._trusts_stamps = are_reliable(path.parent)
        top = kept or _Folder()
        self._update(top, place, store, bytes.fromhex(tree), copies or {})
        _note_attributes(top, place)
        if self._trusts_stamps:
            wait_for_tick(path)
        self._top = top
        return kept is not None

    def _clean(self, known: _Folder, place: _Place) -> bool:
        """False if the folder itself has changed, so that it must be deleted."""
        mode = place.stat().st_mode
        with open_folder(place.parent, place.name, stat.S_IRWXU) as folder:
            if _attributes(mode, folder) != known.attributes:
                return False
            found, names = stamps.scan(folder, self._stamp)
            subfolders = {}
            for name in map(os.fsencode, names):
                child = place.child(folder, name)
                if (below := known.subfolders.get(name)) and self._clean(below, child):
                    subfolders[name] = below
                    known.digest = below.digest and known.digest
                else:
                    remove(child.path)
            is_untouched = (
                self._trusts_stamps
                and stamps.pack(found) == known.stamps
                and len(subfolders) == len(known.subfolders)
                and os.fstat(folder).st_ctime_ns == known.ctime_ns
            )
            if not is_untouched:
                known.subfolders = subfolders
                self._clean_files(known, place, folder, found)
        return True

    def _clean_files(
        self, known: _Folder, place: _Place, folder: int, found: stamps.Stamps
    ) -> None:
        written = stamps.unpack(known.stamps) if self._trusts_stamps else {}
        entries = decode_listing(known.entries)
        kept = {name: entries[name] for name in known.subfolders}
        for text, stamp in list(found.items()):
            name = os.fsencode(text)
            was = written.get(text)
            if stamp == was:
                kept[name] = entries[name]
            elif was and stamp[:-1] == was[:-1] and entries[name].is_file:  # it has been read
                kept[name] = entries[name]
                found[text] = self._set_times(place.child(folder, name), entries[name])
            else:
                remove(place.path / text)
                del found[text]
        os.utime(folder)
        known.digest = known.digest if len(kept) == len(entries) else None
        known.entries = encode_listing(kept)
        known.stamps = stamps.pack(found)
        known.ctime_ns = os.fstat(folder).st_ctime_ns

    def _update(
        self, known: _Folder, place: _Place, store: Store, digest: bytes, copies: Copies
    ) -> None:
        if known.digest == digest:
            return
        wanted = store.listing(digest)
        present = decode_listing(known.entries)
        found = stamps.unpack(known.stamps)
        with open_folder(place.parent, place.name, stat.S_IRWXU) as folder:
            _delete_unwanted(known, place, present, wanted, found)
            crash_point("mirror")
            for name, entry in wanted.items():
                was = present.get(name)
                if entry == was and not (entry.is_folder and not known.subfolders[name].digest):
                    continue
                child = place.child(folder, name)
                if entry.is_folder:
                    if was is None:
                        os.mkdir(name, 0o700, dir_fd=folder)
                        self._give_away(child)
                    below = known.subfolders.setdefault(name, _Folder())
                    self._update(below, child, store, entry.ref, copies)
                    os.chmod(name, stat.S_IMODE(entry.mode), dir_fd=folder)
                    _note_attributes(below, child)
                elif was:
                    found[os.fsdecode(name)] = self._set_times(child, entry)
                else:
                    if copy := copies.pop(entry, None):
                        os.rename(copy, name, dst_dir_fd=folder)
                    else:
                        create(store, entry, folder, name)
                    self._give_away(child)
                    found[os.fsdecode(name)] = self._stamp(child.stat())
            # In the order in which `_clean` will find them.
            known.stamps = stamps.pack({x: found[x] for x in os.listdir(folder) if x in found})
        known.entries = encode_listing(wanted)
        known.digest = digest

    def _set_times(self, file: _Place, entry: Entry) -> stamps.Stamp:
        os.utime(file.name, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=file.parent)
        return self._stamp(file.stat())

    def _give_away(self, place: _Place) -> None:
        if self._owner:
            os.chown(place.name, *self._owner, dir_fd=place.parent, follow_symlinks=False)


def _delete_unwanted(
    known: _Folder, place: _Place, present: Listing, wanted: Listing, found: stamps.Stamps
) -> None:
    """Leaves folders that stay folders, and files that differ at most in their times."""
    for name, was in list(present.items()):
        entry = wanted.get(name)
        if entry and (entry.mode, entry.ref) == (was.mode, was.ref):
            continue
        if not (entry and entry.is_folder and was.is_folder):
            remove(place.path / os.fsdecode(name))
            del present[name]
            found.pop(os.fsdecode(name), None)
            known.subfolders.pop(name, None)


def _note_attributes(known: _Folder, place: _Place) -> None:
    mode = place.stat().st_mode
    with open_folder(place.parent, place.name, stat.S_IRWXU) as folder:
        known.attributes = _attributes(mode, folder)
        known.ctime_ns = os.fstat(folder).st_ctime_ns


def _attributes(mode: int, folder: int) -> tuple[object, ...]:
    """A folder's ctime also changes with what is in it, so these must be compared one by one."""
    info = os.fstat(folder)
    flags = getattr(info, "st_flags", 0)
    extended = {}
    if sys.platform == "linux":
        with suppress(OSError):
            answer = fcntl.ioctl(folder, _FS_IOC_GETFLAGS, bytes(8))
            flags = int.from_bytes(answer[:4], sys.byteorder) & ~_FS_INDEX_FL
        with suppress(OSError):
            extended = {name: os.getxattr(folder, name) for name in os.listxattr(folder)}
    return mode, info.st_uid, info.st_gid, flags, extended
