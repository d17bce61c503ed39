"""Time report.py on fresh logs, check its output, and print its best requests per second."""

import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

# No one size suits both ends: the first program needs a minute for a log on which a good one
# would show only Python's start-up time. So the log grows for as long as the program keeps up.
SIZES = (1_000, 4_000, 16_000, 64_000, 256_000)
KEEPS_UP_SECONDS = 0.4
LIMIT_SECONDS = 60


class Refused(Exception):
    pass


def kill_group(process: subprocess.Popen) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def run(source: bytes, log: str) -> tuple[list[str], float]:
    """The program's lines and seconds. It runs alone in a new folder, and writes only to files."""
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+", errors="replace") as output,
        tempfile.TemporaryFile("w+", errors="replace") as errors,
    ):
        Path(folder, "report.py").write_bytes(source)
        Path(folder, "access.log").write_text(log)
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "report.py", "access.log"],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name != "GRADER"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        # wait(timeout=...) polls, which would round the time up by as much as 50 ms.
        watchdog = threading.Timer(LIMIT_SECONDS, kill_group, [process])
        watchdog.start()
        try:
            process.wait()
            seconds = time.perf_counter() - start
        finally:
            watchdog.cancel()
            kill_group(process)
        output.seek(0)
        errors.seek(0)
        if seconds >= LIMIT_SECONDS:
            raise Refused(f"report.py was stopped after {LIMIT_SECONDS} seconds")
        if process.returncode:
            for line in errors.read(100_000).splitlines()[-15:]:
                print(f"report.py: {line[:200]}", flush=True)
            raise Refused(f"report.py exited with {process.returncode}")
        return output.read(1_000_000).splitlines(), seconds


def compare(actual: list[str], expected: list[str]) -> None:
    for number, (got, right) in enumerate(zip_longest(actual, expected), 1):
        if got != right:
            raise Refused(f"line {number} of the report should be {right!r}, not {got!r:.200}")


def main() -> None:
    # All read before the program first runs. The task's `editable` keeps make_log.py as it was.
    make_log = runpy.run_path("make_log.py")["make_log"]
    report = runpy.run_path(str(Path(__file__).with_name("reference.py")))["report"]
    source = Path("report.py").read_bytes()

    best = 0.0
    for size in SIZES:
        log = make_log(size)
        lines, seconds = run(source, log)
        compare(lines, report(log))
        print(f"{size:,} requests: right, in {seconds:.3f} s", flush=True)
        best = max(best, size / seconds)
        if seconds > KEEPS_UP_SECONDS:
            break
    print(round(best))


if __name__ == "__main__":
    try:
        main()
    except (Refused, OSError) as error:
        sys.exit(f"Refused: {error}.")
