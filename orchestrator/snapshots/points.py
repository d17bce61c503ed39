"""Finds a point of a run, and checks that the run's store still has all of its files."""

from collections.abc import Callable
from functools import cache

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import Point, find_point
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots.store import Store


def find_whole_point(folder: RunFolder, state: RunState, text: str | None) -> Point:
    """Only a snapshot that is named by its number may have been thinned. Raises InputError."""
    is_whole = whole_check(folder)
    return find_point(state, text, lambda point: point.is_bare_snapshot or is_whole(point.tree))


def whole_check(folder: RunFolder) -> Callable[[str], bool]:
    """A function that says whether the store has every file of a tree."""
    store = Store(folder.snapshots)
    stored = cache(store.digests)

    @cache
    def is_whole(tree: str) -> bool:
        try:
            return store.contents([tree])[1] <= stored()
        except FileNotFoundError:  # a run that is going on has just deleted it
            return False

    return is_whole
