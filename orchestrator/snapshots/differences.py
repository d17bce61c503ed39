"""Which text files differ between two snapshots. The answer can outlast the snapshots."""

import os
from contextlib import suppress
from itertools import islice

import msgspec

from orchestrator.snapshots.store import Entry, Store
from orchestrator.snapshots.trees import changes

_MOST_LOOKED_AT = 256  # files
_LARGEST = 256 << 10  # bytes; a larger file is data, and too slow to compare at every scoring


class Difference(msgspec.Struct, frozen=True, array_like=True):
    """One changed file. `before` and `after` are digests, and empty where there was no file."""

    path: str
    before: str
    after: str
    lines: int  # how many changed


_decode = msgspec.json.Decoder(list[Difference]).decode


def differences(store: Store, old: str, new: str) -> list[Difference] | None:
    """None if a snapshot has been deleted, and `keep_differences` was not called before that."""
    with suppress(OSError, msgspec.DecodeError):
        return _decode((store.root / "differences" / f"{old}-{new}").read_bytes())
    found = []
    try:
        for path, before, after in islice(changes(store, old, new, b".git"), _MOST_LOOKED_AT):
            were, are = (_lines(store, entry) for entry in (before, after))
            digests = [entry.ref.hex() if entry else "" for entry in (before, after)]
            if were is not None and are is not None and digests[0] != digests[1]:
                lines = max(len(were - are), len(are - were), 1)
                found.append(Difference(path, digests[0], digests[1], lines))
    except FileNotFoundError:
        return None
    return found


def keep_differences(store: Store, old: str, new: str) -> None:
    """Call it before either snapshot is deleted."""
    file = store.root / "differences" / f"{old}-{new}"
    if old != new and not file.exists() and (found := differences(store, old, new)) is not None:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(msgspec.json.encode(found))


def _lines(store: Store, entry: Entry | None) -> set[bytes] | None:
    """None for anything but a small text file."""
    if entry is None:
        return set()
    if not entry.is_file or os.path.getsize(store.file(entry.ref)) > _LARGEST:
        return None
    content = store.file(entry.ref).read_bytes()
    return None if b"\0" in content else set(content.splitlines())
