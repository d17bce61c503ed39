"""Tells which files of a folder have changed, without reading them.

A file's stamp includes its ctime. The kernel sets that at every change of content, mode, owner,
links or attributes, and no program can set it back.
"""

import mmap
import os
import tempfile
import time
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path

import msgspec

Stamp = tuple[int, ...]
Stamps = dict[str, Stamp]  # by name
UNKNOWN: Stamp = ()  # equals no file's stamp

CLOCK_TICK_NS = 50 * 10**6  # two changes that are closer than this may get the same ctime

_FIELDS = ("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(*_FIELDS)
stamp_with_atime: Callable[[os.stat_result], Stamp] = attrgetter(*_FIELDS, "st_atime_ns")

_decode = msgspec.msgpack.Decoder(tuple[bytes, list[Stamp]]).decode
_reliable: dict[int, bool] = {}  # by device


def scan(folder: int, stamp: Callable[[os.stat_result], Stamp]) -> tuple[Stamps, list[str]]:
    """The stamps of all in a folder but its subfolders, and the names of those."""
    stamps: Stamps = {}
    subfolders = []
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(entry.name)
                else:
                    stamps[entry.name] = stamp(entry.stat(follow_symlinks=False))
            except OSError:
                stamps[entry.name] = UNKNOWN
    return stamps, subfolders


def pack(stamps: Stamps) -> bytes:
    """A form that is small, and that compares a whole folder at once."""
    return msgspec.msgpack.encode((os.fsencode("/".join(stamps)), list(stamps.values())))


def unpack(packed: bytes) -> Stamps:
    names, stamps = _decode(packed)
    return dict(zip(os.fsdecode(names).split("/"), stamps, strict=False))


def are_reliable(folder: Path) -> bool:
    """Whether this folder's file system shows every change in a stamp. It writes a file to see.

    tmpfs misses a write through mmap, and some network file systems count in whole seconds.
    """
    device = folder.stat().st_dev
    if device not in _reliable:
        began = time.time_ns()
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")
            before = os.fstat(file.fileno()).st_ctime_ns
            time.sleep(CLOCK_TICK_NS / 10**9)
            try:
                with mmap.mmap(file.fileno(), 1) as mapped:
                    mapped[0] += 1  # the read maps the page, so the write may need no fault
            except OSError:
                return False
            after = os.fstat(file.fileno()).st_ctime_ns
        is_precise = before % 10**9 != 0 and before > began - CLOCK_TICK_NS
        _reliable[device] = is_precise and after > before
    return _reliable[device]
