"""Files and folder listings, each stored once under the digest of its content."""

import errno
import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.support.files import remove, size_of_files, size_on_disk, sync_folder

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
decode_listing = msgspec.msgpack.Decoder(Listing).decode
encode_listing = msgspec.msgpack.encode


def top_folder(tree: str) -> Entry:
    return Entry(stat.S_IFDIR, bytes.fromhex(tree))


def content_of(entry: Entry | None) -> tuple[int, bytes] | None:
    """Without its date, which differs in every copy of a workspace."""
    return (entry.mode, entry.ref) if entry else None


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
        self._size: int | None = None  # measured when it is first asked for
        self.intact = set[str]()  # trees that have lost nothing since they were added here

    @property
    def size(self) -> int:
        """The bytes that its objects take on disk."""
        if self._size is None:
            self._size = size_of_files(self._objects)
        return self._size

    def size_of(self, digest: bytes) -> int:
        """The same for one object, or 0 if it is missing."""
        with suppress(FileNotFoundError):
            return size_on_disk(os.stat(self._path(digest)))
        return 0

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
            if self._size is not None:
                self._size += self.size_of(digest)
            os.replace(staged, f"{self._objects}/{digest.hex()}")
        if self._new:
            sync_folder(self._objects)
        self._new.clear()

    def add_file(self, descriptor: int, size: int) -> bytes:
        return self._add(size, _chunks(descriptor, size))

    def add_listing(self, listing: Listing) -> bytes:
        data = encode_listing(dict(sorted(listing.items())))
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
            return decode_listing(file.read())

    def children(self, entry: Entry | None) -> Listing:
        """Empty for anything but a folder."""
        return self.listing(entry.ref) if entry and entry.is_folder else {}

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
        kept = set(trees)
        self.intact &= kept
        for digest in self.digests().difference(*self.contents(kept)):
            self.delete(digest)

    def delete(self, digest: bytes) -> None:
        size = self.size_of(digest)
        os.unlink(self._path(digest))
        if self._size is not None:
            self._size -= size

    def digests(self) -> set[bytes]:
        return set(map(bytes.fromhex, os.listdir(self._objects)))

    def share(self, trees: Iterable[str], other: "Store") -> None:
        """Give another store what this one has of these snapshots. Objects never change."""
        other.begin()
        folders, files = self.contents(trees)
        other._size = None
        for digest in (folders | (files & self.digests())) - other.digests():
            try:
                os.link(self._path(digest), other._path(digest))
            except OSError:  # staged, or a full disk would leave half a file under a trusted name
                staged = f"{other._staging}/{digest.hex()}"
                other._new[digest] = shutil.copyfile(self._path(digest), staged)
        other.commit()

    def contents(self, trees: Iterable[str]) -> tuple[set[bytes], set[bytes]]:
        """The digests of these snapshots' listings, and of their files."""
        folders = set[bytes]()
        files = set[bytes]().union(*(self.files_below(tree, folders) for tree in trees))
        return folders, files

    def files_below(self, tree: str, seen: set[bytes]) -> set[bytes]:
        """Passes over the listings in `seen`, and adds to it those that it reads."""
        pending = [bytes.fromhex(tree)]
        files = set()
        while pending:
            if (digest := pending.pop()) in seen:
                continue
            seen.add(digest)
            for entry in self.listing(digest).values():
                if entry.is_file:
                    files.add(entry.ref)
                elif entry.is_folder:
                    pending.append(entry.ref)
        return files
