"""Named points at which tests kill the supervisor. Nothing happens at them unless one is armed."""

import os
import signal

_armed: dict[str, int] = {}


def arm(name: str, turn: int = 1) -> None:
    """Die on reaching this point for the `turn`th time."""
    _armed[name] = turn


def crash_point(name: str) -> None:
    if name in _armed:
        _armed[name] -= 1
        if not _armed[name]:
            os.kill(os.getpid(), signal.SIGKILL)
