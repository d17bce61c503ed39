"""Files and folder listings, each stored once under the digest of its content."""

import errno
import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from orchestrator.support.files import remove, sync_folder

_CHUNK = 1 << 20
_SYNC_ONE_BY_ONE = 200


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """One name in a folder. `ref` is a digest, or for a symlink its target."""

    mode: int
    ref: bytes = b""
    mtime_ns: int = 0  # of files only: a folder's changes with every lock file

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


Listing = dict[bytes, Entry]  # names are bytes, since a file's name need not be text
_decode_listing = msgspec.msgpack.Decoder(Listing).decode


def _chunks(descriptor: int, size: int) -> Iterator[tuple[int, bytes]]:
    """A file's content by offset, without the holes, so that a sparse file stays cheap."""
    offset = 0
    while offset < size:
        if size > _CHUNK:
            try:
                offset = os.lseek(descriptor, offset, os.SEEK_DATA) // _CHUNK * _CHUNK
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
        chunk = os.pread(descriptor, max(min(_CHUNK, size - offset), 0), offset)
        if chunk.strip(b"\0"):
            yield offset, chunk
        offset += _CHUNK


def _write(descriptor: int, size: int, chunks: Iterable[tuple[int, bytes]]) -> None:
    end = 0
    for offset, chunk in chunks:
        end = offset
        while end < offset + len(chunk):
            end += os.pwrite(descriptor, chunk[end - offset :], end)
    if end != size:
        os.ftruncate(descriptor, size)


class _Digest:
    def __init__(self, size: int) -> None:
        self._hash = hashlib.sha256(size.to_bytes(8))

    def passing(self, chunks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        for offset, chunk in chunks:
            self._hash.update(offset.to_bytes(8))
            self._hash.update(chunk)
            yield offset, chunk

    def result(self) -> bytes:
        return self._hash.digest()[:20]


class Store:
    """A snapshot is named by its `tree`: the digest, in hex, of its top folder's listing."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._objects = root / "objects"
        # New objects get their names only in `commit`, once they are on disk. A name can
        # therefore be trusted, even after a power cut.
        self._new: dict[bytes, str] = {}
        self._staging = root / "staging"
        self.sweeps = 0  # how often `keep_only` has run
        self.kept = set[str]()  # the trees that it last kept

    def _path(self, digest: bytes) -> str:
        return self._new.get(digest) or f"{self._objects}/{digest.hex()}"

    def begin(self) -> None:
        """Start adding objects, and drop what an interrupted addition left."""
        self._new.clear()
        remove(self._staging)
        self._staging.mkdir(parents=True)
        self._objects.mkdir(exist_ok=True)

    def commit(self) -> None:
        if len(self._new) > _SYNC_ONE_BY_ONE:
            os.sync()
        else:
            for staged in self._new.values():
                sync_folder(Path(staged))
        for digest, staged in self._new.items():
            os.replace(staged, f"{self._objects}/{digest.hex()}")
        if self._new:
            sync_folder(self._objects)
        self._new.clear()

    def add_file(self, descriptor: int, size: int) -> bytes:
        return self._add(size, _chunks(descriptor, size))

    def add_listing(self, listing: Listing) -> bytes:
        data = msgspec.msgpack.encode(dict(sorted(listing.items())))
        return self._add(len(data), [(0, data)])

    def _add(self, size: int, chunks: Iterable[tuple[int, bytes]]) -> bytes:
        # The digest is taken from the very bytes that are stored: a job may be writing the source.
        digest = _Digest(size)
        content: Iterable[tuple[int, bytes]] = digest.passing(chunks)
        if size <= 16 * _CHUNK:
            content = list(content)
            if os.path.exists(self._path(digest.result())):
                return digest.result()
        staged = f"{self._staging}/{uuid.uuid4().hex}"
        descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
        try:
            _write(descriptor, size, content)
        finally:
            os.close(descriptor)
        if os.path.exists(self._path(digest.result())):
            os.unlink(staged)
        else:
            self._new[digest.result()] = staged
        return digest.result()

    def listing(self, digest: bytes) -> Listing:
        with open(self._path(digest), "rb") as file:
            return _decode_listing(file.read())

    def file(self, digest: bytes) -> Path:
        """Where a file's content can be read."""
        return Path(self._path(digest))

    def copy_file(self, digest: bytes, target: int) -> None:
        source = os.open(self._path(digest), os.O_RDONLY)
        try:
            size = os.fstat(source).st_size
            _write(target, size, _chunks(source, size))
        finally:
            os.close(source)

    def keep_only(self, trees: Iterable[str]) -> None:
        """Delete every object that none of these snapshots needs."""
        self.sweeps = self.sweeps + 1
        self.kept = set(trees)
        for name in set(os.listdir(self._objects)) - self._needed_by(self.kept):
            os.unlink(self._objects / name)

    def digests(self) -> set[bytes]:
        return set(map(bytes.fromhex, os.listdir(self._objects)))

    def share(self, trees: Iterable[str], other: "Store") -> None:
        """Give another store these snapshots. Objects never change, so links will do."""
        other.begin()
        for name in self._needed_by(trees) - set(os.listdir(other._objects)):
            try:
                os.link(self._objects / name, other._objects / name)
            except OSError:
                shutil.copyfile(self._objects / name, other._objects / name)

    def _needed_by(self, trees: Iterable[str]) -> set[str]:
        pending = [bytes.fromhex(tree) for tree in trees]
        folders = set(pending)
        files = set()
        while pending:
            for entry in self.listing(pending.pop()).values():
                if entry.is_folder and entry.ref not in folders:
                    folders.add(entry.ref)
                    pending.append(entry.ref)
                elif entry.is_file:
                    files.add(entry.ref)
        return {digest.hex() for digest in folders | files}
