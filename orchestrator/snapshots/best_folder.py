"""Keeps a run's best/ folder equal to its best attempt."""

import os

from orchestrator.journal.folder import RunFolder
from orchestrator.snapshots.mirror import Copies, Mirror
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.trees import changes, create
from orchestrator.support.files import remove, write_whole


class BestFolder:
    """A reader, or a crash, finds one attempt's files in best/, and never a mixture of two."""

    def __init__(self, folder: RunFolder) -> None:
        self._best = folder.best
        self._marker = folder.inner / "best"
        self._draft = folder.inner / "best-new"
        self._spare = folder.inner / "best-old"
        self._mirror = Mirror()
        self._mirrored = ""  # the tree that it was last given

    def shows(self, tree: str) -> bool:
        return self._best.is_dir() and self._marker.exists() and self._marker.read_text() == tree

    def publish(self, store: Store, tree: str) -> None:
        if self.shows(tree):
            return
        self._remove_drafts()
        try:
            self._replace(store, tree)
        finally:
            self._remove_drafts()

    def withdraw(self) -> None:
        self._remove_drafts()
        if os.path.lexists(self._best):
            self._best.rename(self._spare)
            remove(self._spare)

    def _remove_drafts(self) -> None:
        remove(self._draft)
        remove(self._spare)

    def _replace(self, store: Store, tree: str) -> None:
        copies: Copies = {}
        if self._mirror.clean(self._best):
            # What takes time and space is done first, so that best/ is away only for a moment.
            copies = self._copy_changed_files(store, tree)
            self._best.rename(self._draft)
        self._mirror.update(store, tree, self._draft, copies)
        self._mirrored = tree
        remove(self._spare)
        if os.path.lexists(self._best):
            self._best.rename(self._spare)
        self._draft.rename(self._best)
        write_whole(self._marker, tree.encode())

    def _copy_changed_files(self, store: Store, tree: str) -> Copies:
        self._spare.mkdir()
        changed = {entry for _, _, entry in changes(store, self._mirrored, tree) if entry}
        copies = {entry: self._spare / str(number) for number, entry in enumerate(changed)}
        for entry, path in copies.items():
            create(store, entry, None, os.fsencode(path))
        return copies
