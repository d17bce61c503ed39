"""Combines the files of two workspaces. A .git is never mixed: the first workspace's is kept."""

from orchestrator.snapshots.store import Entry, Store, content_of, top_folder


def merge(store: Store, base: str, work: str, other: str, deletes: bool) -> str:
    """`work`, with each file that it left as in `base` taken from `other`.

    A file that `other` lacks is removed only if `deletes` is set.
    """

    def choose(
        name: bytes, was: Entry | None, ours: Entry | None, theirs: Entry | None
    ) -> Entry | None:
        has_nothing_new = content_of(theirs) in (content_of(was), content_of(ours))
        if has_nothing_new or (theirs is None and not deletes):
            return ours
        if name == b".git":
            return ours or theirs
        if ours and ours.is_folder and theirs and theirs.is_folder:
            sides = [store.children(side) for side in (was, ours, theirs)]
            chosen = {
                child: entry
                for child in sides[1].keys() | sides[2].keys()
                if (entry := choose(child, *(side.get(child) for side in sides)))
            }
            return Entry(ours.mode, store.add_listing(chosen))
        return theirs if content_of(ours) == content_of(was) else ours

    store.begin()
    top = choose(b"", *map(top_folder, (base, work, other)))
    store.commit()
    assert top
    return top.ref.hex()


def overlay(store: Store, work: str, other: str) -> str:
    """`work`, with every file of `other` written over it."""
    return merge(store, work, work, other, deletes=False)
