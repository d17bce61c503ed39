"""A store to add to, above one that must only be read."""

import os
from pathlib import Path

from orchestrator.snapshots.store import Store


class Overlay(Store):
    """Has all that another store has, and keeps what is added to itself."""

    def __init__(self, root: Path, below: Store) -> None:
        super().__init__(root)
        self._below = below

    def _path(self, digest: bytes) -> str:
        own = super()._path(digest)
        return own if os.path.exists(own) else self._below._path(digest)
