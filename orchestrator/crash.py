"""Named points at which tests kill the supervisor: ORCHESTRATE_CRASH_AT=after:replied@3."""

import os
import signal
from collections import Counter

_NAME, _, _TURN = os.environ.get("ORCHESTRATE_CRASH_AT", "").partition("@")
_passed: Counter[str] = Counter()


def crash_point(name: str) -> None:
    if name == _NAME:
        _passed[name] += 1
        if _passed[name] == int(_TURN or 1):
            os.kill(os.getpid(), signal.SIGKILL)
