"""Combines the files of two workspaces. A .git is never mixed: the first workspace's is kept."""

import stat

from orchestrator.snapshots.store import Entry, Listing, Store


def merge(store: Store, base: str, work: str, other: str, deletes: bool) -> str:
    """`work`, with each file that it left as in `base` taken from `other`.

    A file that `other` lacks is removed only if `deletes` is set.
    """

    def listing(entry: Entry | None) -> Listing:
        return store.listing(entry.ref) if entry and entry.is_folder else {}

    def choose(
        name: bytes, was: Entry | None, ours: Entry | None, theirs: Entry | None
    ) -> Entry | None:
        if _content(theirs) in (_content(was), _content(ours)) or (theirs is None and not deletes):
            return ours
        if name == b".git":
            return ours or theirs
        if ours and ours.is_folder and theirs and theirs.is_folder:
            sides = listing(was), listing(ours), listing(theirs)
            chosen = {
                child: entry
                for child in sides[1].keys() | sides[2].keys()
                if (entry := choose(child, *(side.get(child) for side in sides)))
            }
            return Entry(ours.mode, store.add_listing(chosen))
        return theirs if _content(ours) == _content(was) else ours

    store.begin()
    top = choose(b"", *(Entry(stat.S_IFDIR, bytes.fromhex(tree)) for tree in (base, work, other)))
    store.commit()
    assert top
    return top.ref.hex()


def overlay(store: Store, work: str, other: str) -> str:
    """`work`, with every file of `other` written over it."""
    return merge(store, work, work, other, deletes=False)


def _content(entry: Entry | None) -> tuple[int, bytes] | None:
    """Without its date, which differs in every copy of a workspace."""
    return (entry.mode, entry.ref) if entry else None
