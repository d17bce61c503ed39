"""Tells which files of a folder have changed, without reading them.

A file's stamp includes its ctime. The kernel sets that at every change of content, mode, owner,
links or attributes, and no program can set it back.
"""

import os
from collections.abc import Callable
from operator import attrgetter

import msgspec

Stamp = tuple[int, ...]
Stamps = dict[str, Stamp]  # by name
UNKNOWN: Stamp = ()  # equals no file's stamp

_FIELDS = ("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(*_FIELDS)
stamp_with_atime: Callable[[os.stat_result], Stamp] = attrgetter(*_FIELDS, "st_atime_ns")

_decode = msgspec.msgpack.Decoder(tuple[bytes, list[Stamp]]).decode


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
