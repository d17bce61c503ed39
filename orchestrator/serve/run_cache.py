"""Keeps what has been read of each run in memory, so that only a journal's new lines are read."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder


class Follower(Protocol):
    """Something that is made from a run's journal, and can catch up with it."""

    def update(self) -> None:
        """Raises InputError if the journal is damaged."""


F = TypeVar("F", bound=Follower)


@dataclass
class _Slot(Generic[F]):
    lock: threading.Lock = field(default_factory=threading.Lock)
    follower: F | None = None
    problem: str = ""  # why there is none
    run_id: str | None = None
    stamp: tuple[int, int, int] = (0, 0, 0)  # the journal's inode, size and time


class RunCache(Generic[F]):
    """A follower for each of the `most` runs that were asked for last."""

    def __init__(self, make: Callable[[RunFolder], F], most: int) -> None:
        self._make = make
        self._most = most
        self._slots: OrderedDict[RunFolder, _Slot[F]] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def open(self, folder: RunFolder) -> Iterator[F]:
        """Up to date, and for this thread alone. Raises InputError or OSError."""
        with self._lock:
            slot = self._slots.setdefault(folder, _Slot())
            self._slots.move_to_end(folder)
            while len(self._slots) > self._most:
                self._slots.popitem(last=False)
        with slot.lock:
            yield self._caught_up(slot, folder)

    def _caught_up(self, slot: _Slot[F], folder: RunFolder) -> F:
        info = folder.journal.stat()
        stamp = info.st_ino, info.st_size, info.st_mtime_ns
        if stamp != slot.stamp:
            run_id = folder.run_id()
            has_only_grown = stamp[0] == slot.stamp[0] and stamp[1] >= slot.stamp[1]
            if run_id != slot.run_id or not has_only_grown:  # it was replaced, or cut by hand
                slot.follower = None
            slot.run_id = run_id
            slot.stamp = stamp
        elif slot.problem:
            raise InputError(slot.problem)
        follower = slot.follower
        slot.follower = None  # unless it gets through
        slot.problem = ""
        try:
            if follower:
                follower.update()
            slot.follower = follower or self._make(folder)
        except InputError as error:
            slot.problem = str(error)
            raise
        return slot.follower
