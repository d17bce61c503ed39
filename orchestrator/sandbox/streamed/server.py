"""The program in a streamed sandbox's sidecar, which does there what the supervisor asks.

The supervisor sends it, and the modules that it imports, over the link. They may use only the
standard library of Python 3.9. One copy runs for each link, and exits with it.
"""

import errno
import os
import queue
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.sandbox.common.control_folder import ControlFolder
from orchestrator.sandbox.streamed import messages, transfer, tree
from orchestrator.sandbox.streamed.link import Link, spawn
from orchestrator.support.file_times import are_reliable, wait_for_tick
from orchestrator.support.files import remove

GREETING = b"the sidecar is ready\n"

_PATIENCE = 60  # seconds of silence, after which the commands of a lost supervisor are ended
_TRIM_EVERY = 0.05
_POLL = 0.02
_POLLS = 100  # for one call, since whoever asked may have stopped waiting
_DOOR_WAIT = 15.0


class Sidecar:
    """The calls that are not a `ControlFolder`'s. Each has a thread, and any `path` is relative."""

    def __init__(self, control: Path, link: Link, folder: ControlFolder) -> None:
        self._control = control
        self._link = link
        self._folder = folder
        self._streams: dict[int, socket.socket] = {}
        self._listed: tree.Listing = {}

    def prepare(self, scripts: dict[str, bytes]) -> None:
        door = self._control / "bin" / "door"
        if not door.exists():
            os.mkfifo(door, 0o600)
        for name, text in scripts.items():
            if self._folder.read(f"bin/{name}", 0, len(text) + 1) != text:
                self._folder.put(f"bin/{name}", text, 0o755)

    def poll(self, method: str) -> Any:
        """The first result of a `ControlFolder`'s method that is not empty, within a while."""
        for _ in range(_POLLS):
            if result := getattr(self._folder, method)():
                return result
            time.sleep(_POLL)
        return None

    def open_stream(self, number: int) -> None:
        self._streams[number] = self._link.open(number)

    def connect(self, number: int) -> None:
        """Join the stream to a new shell of `start-channels`."""
        stream = self._link.open(number)
        name = self._control / "bin" / uuid.uuid4().hex[:12]
        to_shell, from_shell = name.with_suffix(".in"), name.with_suffix(".out")
        try:
            os.mkfifo(to_shell, 0o600)
            os.mkfifo(from_shell, 0o600)
            with open(os.open(from_shell, os.O_RDONLY | os.O_NONBLOCK), "rb") as opened:
                with open(_open_once_read(name.with_name("door")), "wb") as door:
                    door.write(f"{name.name}\n".encode())
                sink = _open_once_read(to_shell)
                source = os.dup(opened.fileno())
        except OSError:
            stream.close()
            raise
        finally:
            remove(to_shell)
            remove(from_shell)
        spawn(lambda: _join(stream, source, sink))

    # Trees of files

    def scan(self, path: str, exclude: list[str]) -> tuple[tree.Listing, list[str]]:
        """What differs from the result of the last scan, and what is gone."""
        before, now = self._listed, tree.scan(self._control / path, exclude)
        self._listed = now
        return {k: v for k, v in now.items() if before.get(k) != v}, [*before.keys() - now.keys()]

    def send(self, path: str, number: int, paths: list[str], known: dict[str, str]) -> None:
        with self._streams.pop(number) as stream, stream.makefile("wb", 1 << 17) as file:
            transfer.send(self._control / path, paths, known, file)

    def receive(self, path: str, number: int, deleted: list[str], paths: list[str]) -> list[str]:
        """Returns the paths that could not be written."""
        root = self._control / path
        with self._streams.pop(number) as stream, stream.makefile("rb", 1 << 17) as file:
            root.mkdir(exist_ok=True)
            tree.delete(root, deleted)
            owner = root.stat().st_uid, root.stat().st_gid
            return [x for x, copied in transfer.receive(root, paths, {}, file, owner) if not copied]

    def reset(self, path: str, mode: int, keeps_owner: bool) -> bool:
        """Make a tree as good as new. Returns whether every later change will show in a stamp."""
        root = self._control / path
        owner = (root.stat().st_uid, root.stat().st_gid) if keeps_owner else (0, 0)
        tree.reset_attributes(root, tree.scan(root), owner)
        with suppress(PermissionError):
            root.chmod(mode)
        if is_reliable := self.has_reliable_stamps(path):
            wait_for_tick(root)
        return is_reliable

    def has_reliable_stamps(self, path: str) -> bool:
        return are_reliable(self._control / path)

    def set_modes(self, modes: dict[str, int]) -> None:
        for path, mode in modes.items():
            (self._control / path).chmod(mode)


def _open_once_read(fifo: Path) -> int:
    deadline = time.monotonic() + _DOOR_WAIT
    while time.monotonic() < deadline:
        try:
            return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:  # nobody has it open yet
                raise
        time.sleep(0.001)
    raise TimeoutError("The sandbox starts no shell. It needs /bin/sh and setsid.")


def _join(stream: socket.socket, source: int, sink: int) -> None:
    def feed() -> None:
        with suppress(OSError), open(sink, "wb") as shell:
            while data := stream.recv(1 << 16):
                shell.write(data)
                shell.flush()

    os.set_blocking(source, True)
    os.set_blocking(sink, True)
    with stream:
        feeder = spawn(feed)
        with suppress(OSError), open(source, "rb", buffering=0) as shell:
            while data := shell.read(1 << 16):
                stream.sendall(data)
        with suppress(OSError):
            stream.shutdown(socket.SHUT_RDWR)
        feeder.join()


def _carry_out(link: Link, number: int, call: Callable[[], object]) -> None:
    result = failure = None
    try:
        result = call()
    except OSError as error:
        failure = [errno.errorcode.get(error.errno or 0), str(error)]
    except Exception as error:
        failure = [None, repr(error)]
    link.send(messages.encode([number, result, failure]))


def main(control: str) -> None:
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    folder = ControlFolder(Path(control))
    link = Link(0, 1, bytes, calls.put, lambda: calls.put(b""), _PATIENCE)
    sidecar = Sidecar(Path(control), link, folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # an engine may mix it into the link
    os.write(1, GREETING)
    link.start()
    while True:
        with suppress(OSError):
            folder.trim()
        try:
            message = calls.get(timeout=_TRIM_EVERY)
        except queue.Empty:
            continue
        if not message:
            return
        number, name, args = messages.decode(message)
        owner, _, method = name.partition(".")
        if owner == ControlFolder.__name__:  # in the order in which they were made
            _carry_out(link, number, partial(getattr(folder, method), *args))
        else:
            spawn(partial(_carry_out, link, number, partial(getattr(sidecar, method), *args)))
