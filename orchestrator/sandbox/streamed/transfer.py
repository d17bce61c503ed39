"""Sends files from one tree to another over a stream. Both ends of a link run this.

Both know the paths, and their order. For each there is a line with its stamp. After a regular
file's come its pieces, and then their length and hash. A file gets its name only if those match.
"""

import errno
import hashlib
import os
import stat
import struct
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.sandbox.streamed import messages
from orchestrator.sandbox.streamed.tree import UNREADABLE, Stamp, stamp_of, visit
from orchestrator.support.file_times import is_settled
from orchestrator.support.files import open_regular, permitted

Stream = Any  # a socket's makefile, which reads all that it is asked for

_PIECE_HEADER = struct.Struct("!QI")  # offset, length; the last has the whole length, and 0
_PIECE = 1 << 20
_LONGEST_LINE = 1 << 16
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT)
_PARTIAL = b".orchestrate-partial-"


class ReceivedEntry(NamedTuple):
    """What is known of one entry that both trees have."""

    sender: Stamp | None  # None if it could change without that showing
    receiver: Stamp
    digest: str  # of a regular file


class DamagedStream(Exception):
    """What arrived is not what was sent, or not all of it."""


def send(
    root: Path, paths: Sequence[str], known: Mapping[str, str], stream: Stream
) -> dict[str, tuple[Stamp, str]]:
    """Leaves out the content of a file that has its `known` digest. Returns stamps and digests."""
    sent = {}
    for path, folder, name in visit(root, paths):
        now = time.time_ns()
        try:
            stamp, link, file = _open(folder, name)
        except OSError as error:
            _write_line(stream, [None if error.errno == errno.ENOENT else UNREADABLE, 0, "", 0])
            continue
        try:
            digest = known.get(path, "")
            is_same = file is not None and digest != "" and digest == _digest(file, stamp[1])
            is_sure = stat.S_ISDIR(stamp[0]) or is_settled(stamp[3], stamp[2], now)
            _write_line(stream, [stamp, is_sure, link, is_same])
            if file is not None and not is_same:
                digest = _send_content(file, stamp[1], stream)
            sent[path] = stamp, digest
        finally:
            if file is not None:
                os.close(file)
    stream.flush()
    return sent


def _open(folder: int | None, name: bytes) -> tuple[Stamp, str, int | None]:
    """The stamp, the target of a symlink, and the descriptor of a regular file."""
    if folder is None:
        raise FileNotFoundError(errno.ENOENT, "its folder is gone")
    info = os.stat(name, dir_fd=folder, follow_symlinks=False)
    if stat.S_ISLNK(info.st_mode):
        return stamp_of(info), os.fsdecode(os.readlink(name, dir_fd=folder)), None
    if stat.S_ISDIR(info.st_mode) or stat.S_ISFIFO(info.st_mode):
        return stamp_of(info), "", None
    if not stat.S_ISREG(info.st_mode):
        raise FileNotFoundError(errno.ENOENT, "a socket or a device holds nothing")
    with permitted(folder, name, stat.S_IRUSR):
        file = open_regular(name, os.O_RDONLY, dir_fd=folder)
    return stamp_of(os.fstat(file)), "", file


def _pieces(file: int, size: int) -> Iterator[bytes]:
    """Each with its header. The holes of a sparse file are left out."""
    offset = 0
    while offset < size:
        if size > _PIECE:
            try:
                offset = os.lseek(file, offset, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:  # only a hole is left
                    break
        if not (data := os.pread(file, max(min(_PIECE, size - offset), 0), offset)):
            break
        yield _PIECE_HEADER.pack(offset, len(data)) + data
        offset += len(data)
    yield _PIECE_HEADER.pack(min(size, os.fstat(file).st_size), 0)


def _digest(file: int, size: int) -> str:
    hasher = hashlib.sha256()
    for piece in _pieces(file, size):
        hasher.update(piece)
    return hasher.hexdigest()


def _send_content(file: int, size: int, stream: Stream) -> str:
    hasher = hashlib.sha256()
    for piece in _pieces(file, size):
        hasher.update(piece)
        stream.write(piece)
    stream.write(hasher.digest())
    return hasher.hexdigest()


def _write_line(stream: Stream, value: object) -> None:
    stream.write(messages.encode(value) + b"\n")


def receive(
    root: Path,
    paths: Sequence[str],
    known: Mapping[str, str],
    stream: Stream,
    owner: tuple[int, int] | None = None,
) -> Iterator[tuple[str, ReceivedEntry | None]]:
    """Yields each path once it is written; with None, if it could not be read or written.

    One that has gone meanwhile is deleted, and not yielded. Raises DamagedStream, OSError.
    """
    for path, folder, name in visit(root, paths, stat.S_IRWXU):
        try:
            found, is_sure, link, is_same = messages.decode(stream.readline(_LONGEST_LINE))
        except ValueError:
            raise DamagedStream(f"it ended before {path!r}") from None
        stamp = tuple(found or UNREADABLE)
        has_content = stat.S_ISREG(stamp[0]) and not is_same
        content = _Content(stream, path, has_content)
        try:
            if folder is None:
                raise NotADirectoryError
            if stamp == UNREADABLE:
                with suppress(OSError):
                    os.unlink(name, dir_fd=folder)
                if found:
                    yield path, None
                continue
            own = _create(folder, name, stamp, link, content if has_content else None, owner)
        except OSError as error:
            if error.errno in _OUT_OF_SPACE:
                raise
            for _ in content:  # on to the next entry
                pass
            yield path, None
        else:
            digest = known[path] if is_same else content.digest
            yield path, ReceivedEntry(stamp if is_sure else None, own, digest)


class _Content:
    """The offsets and pieces of a file, as they arrive. The last is empty, at the file's length."""

    def __init__(self, stream: Stream, path: str, exists: bool) -> None:
        self.digest = ""
        self._stream = stream
        self._path = path
        self._pieces = self._receive() if exists else iter(())

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        return self._pieces

    def _receive(self) -> Iterator[tuple[int, bytes]]:
        hasher = hashlib.sha256()
        length = 1
        while length:
            header = self._read(_PIECE_HEADER.size)
            offset, length = _PIECE_HEADER.unpack(header)
            data = self._read(min(length, _PIECE))
            hasher.update(header)
            hasher.update(data)
            if not length and self._read(hasher.digest_size) != hasher.digest():
                raise DamagedStream(f"{self._path!r} arrived with the wrong hash")
            yield offset, data
        self.digest = hasher.hexdigest()

    def _read(self, size: int) -> bytes:
        with suppress(OSError):
            if len(data := self._stream.read(size)) == size:
                return bytes(data)
        raise DamagedStream(f"it ended in the middle of {self._path!r}")


def _create(
    folder: int,
    name: bytes,
    stamp: Stamp,
    link: str,
    content: _Content | None,
    owner: tuple[int, int] | None,
) -> Stamp:
    mode = stamp[0]
    if content is not None:
        _write_file(folder, name, content)
    elif stat.S_ISDIR(mode):
        with suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=folder)
    elif not stat.S_ISREG(mode):
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        if stat.S_ISLNK(mode):
            os.symlink(link, name, dir_fd=folder)
        else:
            os.mkfifo(name, dir_fd=folder)
    made = os.stat(name, dir_fd=folder, follow_symlinks=False)
    if stat.S_IFMT(made.st_mode) != stat.S_IFMT(mode):
        raise FileExistsError
    if owner and owner != (made.st_uid, made.st_gid):
        with suppress(PermissionError):  # as on NFS
            os.chown(name, *owner, dir_fd=folder, follow_symlinks=False)
    if not stat.S_ISLNK(mode):
        os.chmod(name, stat.S_IMODE(mode), dir_fd=folder)
    if stat.S_ISREG(mode):
        os.utime(name, ns=(stamp[2], stamp[2]), dir_fd=folder)
    return stamp_of(os.stat(name, dir_fd=folder, follow_symlinks=False))


def _write_file(folder: int, name: bytes, content: _Content) -> None:
    partial = _PARTIAL + uuid.uuid4().hex[:12].encode()
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            for offset, data in content:
                if offset != file.tell():
                    file.truncate(offset)
                    file.seek(offset)
                file.write(data)
        os.rename(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        os.unlink(partial, dir_fd=folder)
        raise
