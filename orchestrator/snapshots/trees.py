"""What can be done with stored snapshots: write one out, compare two, or mix two."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.snapshots.store import Entry, Store, content_of, top_folder
from orchestrator.support.patterns import Pattern, descend, split


def check_out(store: Store, tree: str, target: Path) -> None:
    """Write a snapshot into a new folder, as real copies that share nothing with the store."""
    target.mkdir(parents=True)
    _fill(store, bytes.fromhex(tree), None, os.fsencode(target))


def _fill(store: Store, digest: bytes, parent: int | None, name: bytes) -> None:
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY, dir_fd=parent)
    try:
        for child, entry in store.listing(digest).items():
            create(store, entry, folder, child)
    finally:
        os.close(folder)


def create(store: Store, entry: Entry, folder: int | None, name: bytes) -> None:
    """Write one entry, with all that is below it, under a name that is free."""
    if stat.S_ISLNK(entry.mode):
        os.symlink(entry.ref, name, dir_fd=folder)
        return
    if entry.is_file:
        file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            store.copy_file(entry.ref, file)
            os.utime(file, ns=(entry.mtime_ns, entry.mtime_ns))
        finally:
            os.close(file)
    elif entry.is_folder:
        os.mkdir(name, 0o700, dir_fd=folder)
        _fill(store, entry.ref, folder, name)
    else:
        os.mkfifo(name, dir_fd=folder)
    os.chmod(name, stat.S_IMODE(entry.mode), dir_fd=folder)


def changes(
    store: Store, old: str, new: str, skipped: bytes = b""
) -> Iterator[tuple[str, Entry | None, Entry | None]]:
    """Each path whose content or mode differs, with both sides. Folders count as what they hold.

    Anything with the name `skipped` is passed over, at any depth.
    """

    def walk(
        path: bytes, before: Entry | None, after: Entry | None
    ) -> Iterator[tuple[str, Entry | None, Entry | None]]:
        if content_of(before) == content_of(after):
            return
        leaves = [entry if entry and not entry.is_folder else None for entry in (before, after)]
        if any(leaves):
            yield path[1:].decode(errors="replace"), leaves[0], leaves[1]
        were = store.children(before)
        are = store.children(after)
        for name in sorted((were.keys() | are.keys()) - {skipped}):
            yield from walk(path + b"/" + name, were.get(name), are.get(name))

    return walk(b"", top_folder(old), top_folder(new))


def graft(store: Store, onto: str, source: str, patterns: Sequence[str]) -> str:
    """The snapshot `onto`, with whatever the patterns match as it is in `source`, or as absent."""

    def mix(kept: Entry | None, taken: Entry | None, below: list[Pattern]) -> Entry | None:
        if () in below:
            return taken
        if not below or kept == taken:
            return kept
        ours = store.children(kept)
        theirs = store.children(taken)
        mixed = dict(ours)
        for name in {name for name, _ in ours.items() ^ theirs.items()}:
            rest = descend(below, os.fsdecode(name))
            if entry := mix(mixed.pop(name, None), theirs.get(name), rest):
                mixed[name] = entry
        if mixed == ours:
            return kept
        # A file or symlink that stands where a matched path's folder should be gives way.
        mode = next(entry.mode for entry in (kept, taken) if entry and entry.is_folder)
        return Entry(mode, store.add_listing(mixed))

    store.begin()
    top = mix(top_folder(onto), top_folder(source), split(patterns))
    store.commit()
    assert top
    return top.ref.hex()


def guard(
    store: Store, start: str, tree: str, editable: Sequence[str], protect: Sequence[str]
) -> str:
    """The snapshot as a check sees it: all that is kept from the agent is as it was at `start`."""
    mixed = graft(store, start, tree, editable) if editable else tree
    return graft(store, mixed, start, protect) if protect else mixed


def matches_anything(store: Store, tree: str, pattern: str) -> bool:
    def search(entry: Entry, below: list[Pattern]) -> bool:
        children = store.children(entry).items() if below else ()
        return () in below or any(
            search(child, descend(below, os.fsdecode(name))) for name, child in children
        )

    return search(top_folder(tree), split([pattern]))
