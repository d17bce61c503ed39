"""Working time: it runs only while an agent can work."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

# The supervisor reads the clock several times a second, so a longer gap means that the machine
# slept or the process was suspended.
LONGEST_GAP = 2.0


class WorkClock:
    """Counts a lane's working seconds, leaving out pauses and the machine's sleep."""

    def __init__(self, seconds: float, now: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._now = now
        self._read_at = now()
        self._holds = 1
        self._forced = 0

    @property
    def is_running(self) -> bool:
        return self._holds <= 0 or self._forced > 0

    def read(self) -> float:
        now = self._now()
        if self.is_running:
            self._seconds += min(now - self._read_at, LONGEST_GAP)
        self._read_at = now
        return self._seconds

    def rewind(self, seconds: float) -> None:
        """Give back the time since an earlier reading, which turned out not to be work."""
        self._seconds = min(self.read(), seconds)

    def running(self) -> AbstractContextManager[None]:
        return self._held(-1)

    def paused(self) -> AbstractContextManager[None]:
        return self._held(+1)

    @contextmanager
    def forced(self) -> Iterator[None]:
        """Run, however many pauses are open."""
        self.read()
        self._forced += 1
        try:
            yield
        finally:
            self.read()
            self._forced -= 1

    @contextmanager
    def _held(self, change: int) -> Iterator[None]:
        self.read()
        self._holds += change
        try:
            yield
        finally:
            self.read()
            self._holds -= change
