"""Keeps the run folder's copy of a streamed workspace in step with the volume.

The volume is the original while a sandbox works in it, and `pull` brings the copy up to date.
Snapshots are then taken from the copy, as they are from a mounted workspace. `push` goes the other
way, when the copy has been written or the volume is not the one that it was last in step with.
"""

import errno
import os
import stat
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.streamed import messages, transfer, tree
from orchestrator.sandbox.streamed.connection import Connection
from orchestrator.sandbox.streamed.containers import volume_records
from orchestrator.sandbox.streamed.server import Sidecar
from orchestrator.sandbox.streamed.transfer import DamagedStream
from orchestrator.sandbox.streamed.tree import UNREADABLE, Listing, Stamp
from orchestrator.support.failpoints import crash_point
from orchestrator.support.files import remove, write_whole

_VOLUME = "workspace"  # in the sidecar's control folder
_BUFFER = 1 << 17


class _Pair(msgspec.Struct, array_like=True, gc=False):
    """One entry that is the same on both sides, for as long as it has these stamps."""

    here: Stamp
    there: Stamp | None
    digest: str


class WorkspaceCopy:
    """Its methods block, one at a time, and raise SandboxDown and OSError."""

    def __init__(self, folder: Path, store: Path, name: str) -> None:
        """What must outlast the supervisor is kept in `store`, under the workspace's `name`."""
        records = volume_records(store, name)
        self._folder = folder
        self._volume_file = records / "volume"  # names the one that the copy was last pushed to
        self._pairs_file = records / "pairs"  # only a cache
        self._paused_file = records / "paused"  # the copy as it was left at a pause
        self._records = records
        self._pairs: dict[str, _Pair] | None = None
        self._lock = threading.RLock()

    @property
    def was_pushed(self) -> bool:
        """Whether any volume can have newer files."""
        return self._volume_file.exists()

    def is_older_than(self, volume: str) -> bool:
        """Whether that volume is the original of this copy."""
        with suppress(FileNotFoundError):
            return self._volume_file.read_text() == volume
        return False

    def become_original(self) -> None:
        """Call this before writing in the copy. The next sandbox to start is then given it."""
        with self._lock:
            remove(self._volume_file)
            remove(self._paused_file)

    def forget(self) -> None:
        with self._lock:
            self._pairs = None
            remove(self._records)

    def push_if_due(self, connection: Connection, volume: str, keeps_owner: bool) -> None:
        with self._lock:
            if not self.is_older_than(volume):
                self._push(connection, keeps_owner)
                remove(self._paused_file)
                write_whole(self._volume_file, volume.encode())
            self._push_edits(connection)

    def pull(self, connection: Connection, volume: str, exclude: Sequence[str] = ()) -> list[str]:
        """Returns the paths that could not be copied."""
        with self._lock:
            if not self.is_older_than(volume):
                return []
            self._push_edits(connection)
            self._folder.mkdir(parents=True, exist_ok=True)
            there = _scan(connection, exclude)
            here = tree.scan(self._folder.resolve(), exclude)
            pairs = self._load_pairs()
            skipped = [path for path, stamp in there.items() if stamp == UNREADABLE]
            unwanted = _unwanted(here, there)
            paths = tree.in_order(set(_differing(there, here, there, pairs)).difference(skipped))
            if not (unwanted or paths):
                return skipped
            tree.delete(self._folder.resolve(), unwanted)
            for path in unwanted:
                pairs.pop(path, None)
            # A file whose stamp is in doubt is first hashed where it is.
            known = {
                path: pair.digest
                for path in paths
                if (pair := pairs.get(path)) and pair.digest and pair.here == here.get(path)
            }
            try:
                return skipped + self._receive(connection, paths, known, pairs)
            finally:
                self._save_pairs()

    def note_pause(self) -> None:
        """Whatever a person changes in the copy from now on is given to the sandbox later."""
        with self._lock:
            if self.was_pushed:
                write_whole(self._paused_file, messages.encode(self._without_inodes()))

    def _receive(
        self,
        connection: Connection,
        paths: list[str],
        known: dict[str, str],
        pairs: dict[str, _Pair],
    ) -> list[str]:
        skipped = []
        number, stream = connection.open_stream(Sidecar.open_stream)
        sending = connection.submit(Sidecar.send, _VOLUME, number, paths, known)
        try:
            with stream, stream.makefile("rb", _BUFFER) as file:
                for path, copied in transfer.receive(self._folder.resolve(), paths, known, file):
                    crash_point("pull")
                    if copied:
                        pairs[path] = _Pair(copied.receiver, copied.sender, copied.digest)
                    else:
                        skipped.append(path)
        except (DamagedStream, ConnectionError) as error:
            raise SandboxDown(f"Copying the workspace from the sandbox failed: {error}.") from None
        sending.result()
        return skipped

    def _push(self, connection: Connection, keeps_owner: bool) -> None:
        """No process may be at work in the volume."""
        folder = self._folder.resolve()
        here = tree.scan(folder)
        there = _scan(connection)
        pairs = self._load_pairs()
        paths = _differing(here, here, there, pairs)
        sent = copy_to(connection, folder, _VOLUME, paths, _unwanted(there, here))
        crash_point("push")
        mode = stat.S_IMODE(folder.stat().st_mode)
        is_reliable = connection.call(Sidecar.reset, _VOLUME, mode, keeps_owner)
        there = _scan(connection)
        sent = {path: (pair.here, pair.digest) for path, pair in pairs.items()} | sent
        self._pairs = {
            path: _Pair(sent[path][0], stamp if is_reliable else None, sent[path][1])
            for path, stamp in there.items()
            if path in sent
        }
        self._save_pairs()

    def _push_edits(self, connection: Connection) -> None:
        if not self._paused_file.exists():
            return
        left = {k: tuple(v) for k, v in messages.decode(self._paused_file.read_bytes()).items()}
        now = self._without_inodes()
        if now:  # a copy that was deleted whole, to make room, is simply fetched again
            edited = self._edited(left, now)
            sent = copy_to(
                connection, self._folder.resolve(), _VOLUME, edited, _unwanted(left, now)
            )
            self._load_pairs().update((x, _Pair(sent[x][0], None, sent[x][1])) for x in sent)
            self._save_pairs()
        remove(self._paused_file)

    def _edited(self, left: Listing, now: Listing) -> list[str]:
        """`cp -r` and tar change stamps too. An excluded file must not undo its newer original."""
        changed = [path for path, stamp in now.items() if left.get(path) != stamp]
        alike = [x for x in changed if x in left and not (left[x][0] ^ now[x][0]) & stat.S_IRWXU]
        with Path(os.devnull).open("wb") as nowhere:
            hashed = transfer.send(self._folder.resolve(), tree.in_order(alike), {}, nowhere)
        pairs = self._load_pairs()
        same = {
            x for x, (_, new) in hashed.items() if new and x in pairs and pairs[x].digest == new
        }
        return [path for path in changed if path not in same]

    def _without_inodes(self) -> Listing:
        """They change when a run is moved to another disk."""
        return {path: stamp[:3] for path, stamp in tree.scan(self._folder.resolve()).items()}

    def _load_pairs(self) -> dict[str, _Pair]:
        if self._pairs is None:
            self._pairs = {}
            with suppress(OSError, msgspec.DecodeError):
                kind = dict[bytes, _Pair]
                stored = msgspec.msgpack.decode(self._pairs_file.read_bytes(), type=kind)
                self._pairs = {os.fsdecode(path): pair for path, pair in stored.items()}
        return self._pairs

    def _save_pairs(self) -> None:
        stored = {os.fsencode(path): pair for path, pair in self._load_pairs().items()}
        self._records.mkdir(parents=True, exist_ok=True)
        self._pairs_file.write_bytes(msgspec.msgpack.encode(stored))


def copy_to(
    connection: Connection, folder: Path, target: str, paths: Iterable[str], deleted: list[str]
) -> dict[str, tuple[Stamp, str]]:
    """Write `paths` into the sidecar's folder `target`. Returns their stamps and digests."""
    paths = tree.in_order(paths)
    number, stream = connection.open_stream(Sidecar.open_stream)
    receiving = connection.submit(Sidecar.receive, target, number, deleted, paths)
    sent = {}
    # If the stream breaks, the sidecar's answer says why.
    with stream, suppress(ConnectionError), stream.makefile("wb", _BUFFER) as file:
        sent = transfer.send(folder, paths, {}, file)
    if failed := receiving.result():
        raise OSError(errno.EIO, f"{failed[0]} could not be copied to the sandbox")
    return sent


def _scan(connection: Connection, exclude: Sequence[str] = ()) -> Listing:
    changed, gone = connection.call(Sidecar.scan, _VOLUME, list(exclude))
    connection.listed.update((path, tuple(stamp)) for path, stamp in changed.items())
    for path in gone:
        del connection.listed[path]
    return connection.listed


def _unwanted(present: Listing, wanted: Listing) -> list[str]:
    """What is not wanted at all, or is wanted as another kind of entry."""
    return [
        path
        for path, stamp in present.items()
        if path not in wanted or stat.S_IFMT(stamp[0] ^ wanted[path][0])
    ]


def _differing(
    paths: Iterable[str], here: Listing, there: Listing, pairs: dict[str, _Pair]
) -> list[str]:
    return [
        path
        for path in paths
        if not (pair := pairs.get(path))
        or pair.here != here.get(path)
        or pair.there != there.get(path, UNREADABLE)
    ]
