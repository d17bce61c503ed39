"""Reads a run's snapshots as plain files, and never writes to its store."""

import stat
from collections.abc import Iterator
from pathlib import Path

from orchestrator.snapshots.store import Entry, Listing, Store
from orchestrator.snapshots.trees import check_out

Files = dict[bytes, Entry]  # files and symlinks, by path


def _is_content(name: bytes, entry: Entry) -> bool:
    # A .git can hold hooks and config that run as soon as a shell prompt looks at the folder.
    return name.lower() != b".git" and not stat.S_ISFIFO(entry.mode)


def walk(store: Store, digest: bytes, path: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
    for name, entry in store.listing(digest).items():
        if _is_content(name, entry):
            if entry.is_folder:
                yield from walk(store, entry.ref, path + name + b"/")
            else:
                yield path + name, entry


def files_of(store: Store, tree: str) -> Files:
    return dict(walk(store, bytes.fromhex(tree)))


def differing(old: Files, new: Files) -> set[bytes]:
    """The paths whose content or mode differs. Python's caches are nobody's work."""

    def mode_and_content(entry: Entry | None) -> tuple[int, bytes] | None:
        return (entry.mode, entry.ref) if entry else None

    paths = {path for path in old.keys() | new.keys() if b"/__pycache__/" not in b"/" + path}
    return {
        path for path in paths if mode_and_content(old.get(path)) != mode_and_content(new.get(path))
    }


def write_folder(store: Store, tree: str, target: Path) -> None:
    """Write a snapshot into a new folder, without any .git, FIFO or set-id bit."""

    def sanitised(digest: bytes) -> bytes:
        listing: Listing = {}
        for name, entry in store.listing(digest).items():
            if _is_content(name, entry):
                ref = sanitised(entry.ref) if entry.is_folder else entry.ref
                mode = entry.mode & ~(stat.S_ISUID | stat.S_ISGID)
                listing[name] = Entry(mode, ref, entry.mtime_ns)
        return store.add_listing(listing)

    store.begin()
    check_out(store, sanitised(bytes.fromhex(tree)).hex(), target)
