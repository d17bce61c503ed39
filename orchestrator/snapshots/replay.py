"""Makes the changes between two snapshots again, on a third."""

import os

from orchestrator.snapshots.store import Entry, Listing, Store, content_of, top_folder


class ReplayConflict(Exception):
    """Both sides changed one path, each in its own way. The message is that path."""


def replay_changes(store: Store, before: str, after: str, onto: str) -> str:
    """The snapshot `onto`, changed as `before` was changed into `after`. Raises ReplayConflict."""
    store.begin()
    top = _replay(store, b"", *map(top_folder, (before, after, onto)))
    store.commit()
    assert top
    return top.ref.hex()


def _replay(
    store: Store, path: bytes, before: Entry | None, after: Entry | None, onto: Entry | None
) -> Entry | None:
    if before == after:
        return onto
    if content_of(before) == content_of(onto):
        return after
    if not (after and after.is_folder and onto and onto.is_folder):
        if content_of(after) in (content_of(before), content_of(onto)):
            return onto
        raise ReplayConflict(os.fsdecode(path[1:]))
    were = store.children(before)
    are = store.listing(after.ref)
    if path.endswith(b"/.git") and _without_index(were) == _without_index(are):
        return onto  # even `git status` rewrites the index, which differs in every copy
    listing = store.listing(onto.ref)
    for name in were.keys() | are.keys():
        ours = listing.pop(name, None)
        if entry := _replay(store, path + b"/" + name, were.get(name), are.get(name), ours):
            listing[name] = entry
    is_mode_changed = before is None or before.mode != after.mode
    return Entry(after.mode if is_mode_changed else onto.mode, store.add_listing(listing))


def _without_index(listing: Listing) -> Listing:
    return {name: entry for name, entry in listing.items() if name != b"index"}
