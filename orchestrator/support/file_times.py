"""When a file's times can be trusted to show that it has changed."""

import mmap
import os
import tempfile
import time
from pathlib import Path

CLOCK_TICK_NS = 50 * 10**6  # two changes that are closer than this may get the same ctime
# A write through an open mmap changes no time until the kernel has written the page back. It does
# that within this time, or when it is asked to.
WRITTEN_BACK_NS = 35 * 10**9

_reliable: dict[int, bool] = {}  # by device


def is_settled(ctime_ns: int, mtime_ns: int, now_ns: int) -> bool:
    """Whether any write to the file after `now_ns` is sure to change its times."""
    return max(ctime_ns + CLOCK_TICK_NS, mtime_ns + WRITTEN_BACK_NS) < now_ns


def are_reliable(folder: Path) -> bool:
    """Whether its file system shows every change in a file's times. It writes one to see.

    tmpfs misses a write through mmap, and some network file systems count in whole seconds.
    """
    device = folder.stat().st_dev
    if device not in _reliable:
        began = time.time_ns()
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")
            before = os.fstat(file.fileno()).st_ctime_ns
            time.sleep(CLOCK_TICK_NS / 10**9)
            try:
                with mmap.mmap(file.fileno(), 1) as mapped:
                    mapped[0] += 1  # the read maps the page, so the write may need no fault
            except OSError:
                return False
            after = os.fstat(file.fileno()).st_ctime_ns
        is_precise = before % 10**9 != 0 and before > began - CLOCK_TICK_NS
        _reliable[device] = is_precise and after > before
    return _reliable[device]


def wait_for_tick(folder: Path) -> None:
    """Return once any further change would get a later ctime than all that has been written."""
    os.utime(folder)
    written = folder.stat().st_ctime_ns
    os.utime(folder)
    while folder.stat().st_ctime_ns == written:
        time.sleep(0.001)
        os.utime(folder)
