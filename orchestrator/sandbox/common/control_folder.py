"""All that the supervisor does to the files in a sandbox's bin/, io/ and mail/.

It runs where the folder is: in the supervisor, or in the sidecar of a streamed sandbox. The agent
can write anything in io/ and mail/. Nothing here knows a secret, so no result is masked.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.sandbox.common.output import Output
from orchestrator.support.files import create_anew, open_regular, remove, write_whole

_SPILLS_KEPT = 16


class ControlFolder:
    """A `name` is a command's or a request's. A `path` is relative to the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._io = folder / "io"
        self._mail = folder / "mail"
        self._outputs: dict[str, Output] = {}  # of the commands under way

    # Commands

    def begin(
        self, name: str, script: bytes, stdin: bytes, limit: int, margin: int, shared: bool
    ) -> None:
        for suffix, data in [("sh", script), ("in", stdin)]:
            os.close(create_anew(self._io / f"{name}.{suffix}", data))
        self._outputs[name] = Output(self._io / f"{name}.out", limit, margin, shared)

    def trim(self) -> None:
        for output in self._outputs.values():
            output.trim()

    def latest(self, name: str, most: int, known_size: int) -> tuple[int, bytes] | None:
        """The size of the output and its last bytes, unless the size is the known one."""
        output = self._outputs[name]
        return None if output.size == known_size else (output.size, output.latest(most))

    def ends(self, name: str) -> tuple[bytes, int, bytes]:
        return self._outputs[name].ends()

    def whole(self, name: str) -> bytes | None:
        return self._outputs[name].whole()

    def spill(self, name: str, data: bytes) -> None:
        for old in sorted(self._io.glob("*.txt"), key=lambda p: -p.lstat().st_mtime)[_SPILLS_KEPT:]:
            remove(old)
        os.close(create_anew(self._io / f"{name}.txt", data))

    def finish(self, name: str, has_ended: bool) -> None:
        """Destroy a command's script and output. If it may still run, it is left as an orphan."""
        if has_ended:
            remove(self._io / f"{name}.pid")
        if name in self._outputs:
            self._outputs.pop(name).destroy()
        for suffix in ("sh", "in", "out"):
            _empty(self._io / f"{name}.{suffix}")
        for suffix in ("sh", "in"):
            remove(self._io / f"{name}.{suffix}")
        with suppress(OSError):
            (self._io / f"{name}.out").rename(self._io / f"{name}.bg")  # for the sweeper

    def started(self) -> list[str]:
        """The commands that were started, and have not been seen to end."""
        return [path.stem for path in self._io.glob("*.pid") if path.stem.isalnum()]

    def wipe(self, held: list[str]) -> None:
        """`held` are files that a job has open, which the sweeper must go on emptying."""
        for path in [*self._io.iterdir(), *self._mail.glob("*")]:
            if path.name != "sweeper":
                _empty(path)
                if path.name not in held:
                    with suppress(OSError):
                        remove(path)

    # Other files

    def put(self, path: str, data: bytes, mode: int = 0o644) -> None:
        file = self._folder / path
        if path.startswith("bin/"):  # a process may be reading the old one
            write_whole(file, data)
            file.chmod(mode)
        else:
            descriptor = create_anew(file, data)
            os.fchmod(descriptor, mode)
            os.close(descriptor)

    def append(self, path: str, data: bytes) -> None:
        with open(open_regular(self._folder / path, os.O_WRONLY | os.O_APPEND), "ab") as file:
            file.write(data)

    def read(self, path: str, offset: int, most: int) -> bytes:
        try:
            with open(open_regular(self._folder / path, os.O_RDONLY), "rb") as file:
                return os.pread(file.fileno(), most, offset)
        except OSError:
            return b""

    def delete(self, path: str) -> None:
        remove(self._folder / path)

    def age(self, path: str) -> float | None:
        """The seconds since a file was written, or None if there is none."""
        try:
            return max(time.time() - (self._folder / path).lstat().st_mtime, 0)
        except OSError:
            return None

    # The `score` and `wait-for` commands

    def requests(self) -> list[str]:
        """Oldest first."""
        try:
            with os.scandir(self._mail) as entries:
                found = [entry for entry in entries if entry.name.endswith(".req")]
                found.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime_ns)
        except OSError:
            return []
        return [entry.name.removesuffix(".req") for entry in found]

    def answer(self, name: str, data: bytes) -> None:
        with suppress(OSError):
            os.close(create_anew(self._mail / f"{name}.res", data))
        with suppress(OSError):
            remove(self._mail / f"{name}.req")

    def set_wake_reason(self, why: bytes | None) -> None:
        with suppress(OSError):
            if why is None:
                remove(self._mail / "wake")
            else:
                write_whole(self._mail / "wake", why)


def _empty(path: Path) -> None:
    with suppress(OSError):
        os.close(open_regular(path, os.O_WRONLY | os.O_TRUNC))
