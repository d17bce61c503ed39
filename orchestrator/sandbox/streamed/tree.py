"""Lists and changes a tree of files that an agent may have made, and may still be changing.

Both ends of a link run this. No link is ever followed, and no path leads out of the tree.
"""

import errno
import fcntl
import os
import stat
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from orchestrator.support.files import open_folder, remove
from orchestrator.support.patterns import Pattern, descend_exclusions, split_exclusions

Stamp = tuple[int, ...]  # mode, size, mtime, ctime and inode; of a folder, only the mode
Listing = dict[str, Stamp]  # by path; a folder comes before what it holds
UNREADABLE: Stamp = (0,)

_DEEPEST = 100  # as in a snapshot
_READ = stat.S_IRUSR | stat.S_IXUSR
_GET_FLAGS, _SET_FLAGS, _USER_FLAGS = 0x80086601, 0x40086602, 0x000380FF  # those of chattr


def stamp_of(info: os.stat_result) -> Stamp:
    if stat.S_ISDIR(info.st_mode):
        return (info.st_mode,)
    return info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino


def scan(root: Path, exclude: Sequence[str] = ()) -> Listing:
    found: Listing = {}
    with suppress(FileNotFoundError):
        _scan(None, os.fsencode(root), "", split_exclusions(exclude), found)
    return found


def _scan(
    parent: int | None, name: bytes, prefix: str, exclude: list[Pattern], found: Listing
) -> None:
    if prefix.count("/") > _DEEPEST:
        raise OSError(errno.ELOOP, "nested too deeply")
    with open_folder(parent, name, _READ) as folder, os.scandir(folder) as entries:
        for entry in entries:
            below = descend_exclusions(exclude, entry.name) if exclude else exclude
            if below is None:
                continue
            path = prefix + entry.name
            try:
                stamp = found[path] = stamp_of(entry.stat(follow_symlinks=False))
                if stat.S_ISDIR(stamp[0]):
                    _scan(folder, os.fsencode(entry.name), f"{path}/", below, found)
            except FileNotFoundError:
                found.pop(path, None)
            except OSError:
                found[path] = UNREADABLE


def in_order(paths: Iterable[str]) -> list[str]:
    """Each folder's entries together, and after the folder itself."""
    return sorted(paths, key=lambda path: path.rpartition("/")[::2])


def visit(
    root: Path, paths: Iterable[str], needed: int = _READ
) -> Iterator[tuple[str, int | None, bytes]]:
    """Each path, with the open folder that holds it, or None if there is none, and its name."""
    for parent, children in groupby(paths, lambda path: path.rpartition("/")[0]):
        with _open_below(root, parent, needed) as folder:
            for path in children:
                if {"", ".", ".."} & set(path.split("/")):
                    raise OSError(errno.EINVAL, f"{path!r} is not a path in the workspace")
                yield path, folder, os.fsencode(path.rpartition("/")[2])


@contextmanager
def _open_below(root: Path, path: str, needed: int) -> Iterator[int | None]:
    with ExitStack() as stack:
        folder = None
        try:
            for name in [str(root), *filter(None, path.split("/"))]:
                folder = stack.enter_context(open_folder(folder, os.fsencode(name), needed))
        except OSError:
            folder = None
        yield folder


def delete(root: Path, paths: Iterable[str]) -> None:
    for path, folder, name in visit(root, in_order(paths), stat.S_IRWXU):
        if folder is not None:
            try:
                os.unlink(name, dir_fd=folder)
            except OSError:  # a folder, or gone
                remove(root / path)


def reset_attributes(root: Path, listing: Listing, owner: tuple[int, int]) -> None:
    """Erase what a program can leave behind without changing a stamp, such as a time of access."""
    for _, folder, name in visit(root, in_order(listing)):
        info = os.stat(name, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISDIR(info.st_mode):
            _reset_folder(folder, name, owner)
        elif info.st_atime_ns != info.st_mtime_ns:
            times = (info.st_mtime_ns, info.st_mtime_ns)
            os.utime(name, ns=times, dir_fd=folder, follow_symlinks=False)
    _reset_folder(None, os.fsencode(root), owner)


def _reset_folder(parent: int | None, name: bytes, owner: tuple[int, int]) -> None:
    with open_folder(parent, name, _READ) as folder:
        os.utime(folder)
        with suppress(OSError):  # a file system need not have any of these
            os.chown(folder, *owner)
        with suppress(OSError):
            for attribute in os.listxattr(folder):
                if not attribute.startswith("security."):
                    os.removexattr(folder, attribute)
        with suppress(OSError):
            (flags,) = struct.unpack_from("i", fcntl.ioctl(folder, _GET_FLAGS, bytes(8)))
            if flags & _USER_FLAGS:
                fcntl.ioctl(folder, _SET_FLAGS, struct.pack("i", flags & ~_USER_FLAGS))
