"""Makes room by deleting files from old snapshots. Their listings stay, to say what is missing."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from orchestrator.snapshots.store import Entry, Listing, Store

_SMALL = 1 << 20  # bytes. Source code is smaller, and is worth more for its size than a checkpoint
_SHARE_FOR_SMALL_FILES = 0.01


def thin(store: Store, whole: Collection[str], others: Sequence[str], max_size: int) -> int:
    """Delete files that only `others` hold, until the store fits. Returns how many went.

    `others` is oldest first, and a file is as old as the newest snapshot that holds it. Large
    files go before any small one; within each kind the oldest go first, and then the largest.
    """
    folders, files = store.contents(whole)
    ages: dict[bytes, int] = {}
    for position, tree in reversed(list(enumerate(others))):
        with suppress(FileNotFoundError):  # it has been deleted altogether
            for digest in store.files_below(tree, folders) - files:
                ages.setdefault(digest, position)
    # A file can have the same bytes as a listing, and is then the same object.
    sizes = {digest: size for digest in ages.keys() - folders if (size := store.size_of(digest))}
    # If the whole snapshots alone are too large, deleting all the old source would be no help.
    needed = store.size - sum(sizes.values())
    spared = max_size * _SHARE_FOR_SMALL_FILES if needed > max_size else 0
    store.intact &= set(whole)
    deleted = 0
    for digest in sorted(sizes, key=lambda x: (sizes[x] < _SMALL, ages[x], -sizes[x], x)):
        if store.size <= max_size or (sizes[digest] < _SMALL and store.size - needed <= spared):
            break
        store.delete(digest)
        deleted += 1
    return deleted


def without_missing(store: Store, tree: str) -> tuple[str, list[str]]:
    """What is left of a snapshot, as a whole one, and the paths of the files that it has lost."""
    missing = []

    def keep(digest: bytes, path: bytes) -> bytes:
        listing: Listing = {}
        for name, entry in store.listing(digest).items():
            if entry.is_folder:
                listing[name] = Entry(entry.mode, keep(entry.ref, path + name + b"/"))
            elif not entry.is_file or store.file(entry.ref).exists():
                listing[name] = entry
            else:
                missing.append((path + name).decode(errors="replace"))
        return store.add_listing(listing)

    store.begin()
    left = keep(bytes.fromhex(tree), b"").hex()
    store.commit()
    return left, missing
