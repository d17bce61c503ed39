"""Remembers where pods were made.

A run keeps to its namespace when the current context changes. The user's own list is for `list`
and `clean`, which must find what a deleted run has left, and must contact no other cluster.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.journal.folder import RunFolder
from orchestrator.sandbox.base import RunIdentity
from orchestrator.sandbox.kubernetes.cluster import Location
from orchestrator.support.files import write_whole

_OF_RUN = "kubernetes.json"
_KEPT_WHILE_EMPTY = 3600  # seconds; a run may be between two pods


def of_run(store: Path) -> Location | None:
    return _read(store / _OF_RUN)


def chosen_for(owner: RunIdentity) -> Location | None:
    """Where the run began, or else the comparison that it is part of."""
    comparison = RunFolder(owner.folder).comparison
    return of_run(owner.store) or (of_run(RunFolder(comparison).sandboxes) if comparison else None)


def of_user() -> list[Location]:
    return [*filter(None, map(_read, sorted(_users_folder().glob("*.json"))))]


def remember(location: Location, owner: RunIdentity) -> None:
    data = msgspec.json.encode(location)
    if of_run(owner.store) is None:
        owner.store.mkdir(parents=True, exist_ok=True)
        write_whole(owner.store / _OF_RUN, data)
    with suppress(OSError):  # the home folder may be read-only
        _users_folder().mkdir(parents=True, exist_ok=True)
        write_whole(_users_file(location), data)


def forget_if_unused(location: Location) -> None:
    """Call it when nothing of the user's is left there."""
    file = _users_file(location)
    with suppress(OSError):
        if time.time() - file.stat().st_mtime > _KEPT_WHILE_EMPTY:
            file.unlink()


def _users_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "orchestrate", "kubernetes")


def _users_file(location: Location) -> Path:
    return _users_folder() / f"{hashlib.sha256(repr(location).encode()).hexdigest()[:12]}.json"


def _read(file: Path) -> Location | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Location)
    except (OSError, msgspec.DecodeError):
        return None
