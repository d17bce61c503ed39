"""Sandboxes made of this machine's own processes. Their image is a saved HOME and /tmp."""

import os
import shutil
import subprocess
import termios
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from orchestrator.sandbox.base import (
    ImageEntrypoint,
    MovedSandbox,
    RunIdentity,
    SandboxConfig,
    StartResult,
)
from orchestrator.sandbox.common import runtime
from orchestrator.sandbox.common.runtime import Pipes, Runtime, workspace_on_host
from orchestrator.sandbox.common.sandbox import RuntimeBackend
from orchestrator.sandbox.local.interactive import LocalProcess
from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.trees import check_out
from orchestrator.support.files import remove
from orchestrator.task.sections.sandbox.spec import SandboxSpec

BARE = "this machine"
_PASSED_ON = ("PATH", "LANG", "LC_ALL", "TZ", "USER", "SSL_CERT_FILE", "SSL_CERT_DIR", "PIP_CERT")


class HostBackend(RuntimeBackend):
    """Runs commands on this machine, with no isolation."""

    def saved(self, image: str) -> Path:
        return self.owner.store.with_name("images") / image

    def image(self, tell: Callable[[str], None], spec: SandboxSpec | None = None) -> str:
        return BARE

    def describe(self) -> str:
        return ""

    def has(self, image: str) -> bool:
        return image == BARE or self.saved(image).is_dir()

    def entrypoint_of(self, image: str) -> ImageEntrypoint:
        return ImageEntrypoint()

    def copy_image(self, image: str, source: RunIdentity) -> str:
        original = HostBackend(self.spec, source).saved(image)
        copy = self.saved(uuid.uuid4().hex[:12])
        tree = (original / "tree").read_text()
        Store(original).share([tree], Store(copy))
        (copy / "tree").write_text(tree)
        return copy.name

    def forget(self, image: str) -> None:
        remove(self.saved(image))

    def runtime(self, config: SandboxConfig) -> Runtime:
        return HostProcesses(self, config)

    def take_over(self) -> list[MovedSandbox]:
        from orchestrator.sandbox.local.moves import take_over  # which imports this module

        return take_over(self.owner)


class HostProcesses:
    """No isolation. Commands get a HOME and a TMPDIR of their own, and none of the user's keys."""

    can_start_early = False
    foreign_owner = False
    user = None

    def __init__(self, backend: HostBackend, config: SandboxConfig) -> None:
        self.config = config
        self.backend = backend
        self.folder = backend.owner.store / config.name
        self.workspace = workspace_on_host(config, backend.owner)
        self.private = self.folder / "private"
        self.control = str(self.folder)
        self.workdir = str(self.workspace)
        self.marker = backend.owner.marker(config.name)

    def start(self) -> StartResult:
        runtime.install_scripts(self)
        if last_marker(self.folder) != self.marker:
            (self.folder / "marker").write_text(self.marker)
        if not self.private.is_dir():
            self._unpack()
            return "created"
        processes = self.processes()
        _each(processes, psutil.Process.resume)
        booted = self.folder / "booted"
        rebooted = booted.exists() and abs(float(booted.read_text() or 0) - psutil.boot_time()) > 60
        booted.write_text(str(psutil.boot_time()))
        return "restarted" if rebooted else "running"

    def _unpack(self) -> None:
        scratch = self.folder / "unpacking"
        remove(scratch)
        if self.config.image != BARE:
            saved = self.backend.saved(self.config.image)
            check_out(Store(saved), (saved / "tree").read_text(), scratch)
        for name in ("home", "tmp"):
            (scratch / name).mkdir(parents=True, exist_ok=True)
        scratch.rename(self.private)
        (self.folder / "booted").write_text(str(psutil.boot_time()))

    def places(self) -> dict[str, str]:
        grader = {"GRADER": str(self.config.grader)} if self.config.grader else {}
        return {"HOME": str(self.private / "home"), "TMPDIR": str(self.private / "tmp"), **grader}

    def launch(self, command: list[str], **streams: Any) -> subprocess.Popen[bytes]:
        passed = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        env = runtime.variables(self, self.marker, passed | self.places() | self.backend.spec.env)
        process = subprocess.Popen(command, env=env, cwd="/", start_new_session=True, **streams)
        threading.Thread(target=process.wait, daemon=True).start()
        return process

    def connect(self) -> Pipes:
        (source, stdout) = os.pipe()
        (stdin, sink) = os.pipe()
        try:
            script = [shutil.which("sh") or "/bin/sh", f"{self.control}/bin/channel"]
            self.launch(script, stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL)
        finally:
            os.close(stdin)
            os.close(stdout)
        return Pipes(source, sink)

    def attach(self, own: Mapping[str, str], size: os.terminal_size | None) -> LocalProcess:
        return LocalProcess(self, own, self.open_terminal(size) if size else None)

    def open_terminal(self, size: os.terminal_size) -> tuple[int, str]:
        """A new terminal's master, and the path of its other end inside."""
        master, other = os.openpty()  # which stays open, or macOS would reset the terminal
        termios.tcsetwinsize(master, (size.lines, size.columns))
        return master, os.ttyname(other)

    def chown(self, to: str) -> None:
        """There is only the host's user."""

    def receive(self, source: Runtime, paths: Sequence[str]) -> None:
        raise NotImplementedError("a task with `in: separate` is refused without Docker")

    def processes(self) -> list[psutil.Process]:
        return marked(self.marker)

    def save(self) -> str:
        image = uuid.uuid4().hex[:12]
        saved = self.backend.saved(image)
        (saved / "tree").write_text(SnapshotCapture(Store(saved), self.private, "private").take())
        return image

    def freeze(self) -> None:
        _each(self.processes(), psutil.Process.suspend)

    def kill(self) -> None:
        end_all(self.processes)

    def stop(self) -> None:
        self.kill()

    def remove(self) -> None:
        if self.folder.exists():
            self.kill()
            remove(self.folder)
            # A process that dropped its variables has escaped, and could write in the next one's.
            is_isolated = self.backend.spec.capabilities.isolated
            if self.config.series and not is_isolated and _is_in_use(self.workspace):
                remove(self.workspace)


def last_marker(folder: Path) -> str | None:
    """What a sandbox was last started as. It differs once the run's folder has another path."""
    with suppress(FileNotFoundError):
        return (folder / "marker").read_text()
    return None


def marked(marker: str) -> list[psutil.Process]:
    """The processes that a sandbox started, known by a variable, and all their descendants."""
    found = []
    children = dict[int, list[psutil.Process]]()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("ORCHESTRATE_SANDBOX") == marker:
                found.append(process)
            elif process.status() != psutil.STATUS_ZOMBIE:
                children.setdefault(process.ppid(), []).append(process)
    for process in found:
        found += children.pop(process.pid, [])
    return found


def _is_in_use(folder: Path) -> bool:
    """Whether a process that is younger than ours works in the folder, or has a file in it open."""
    folder = folder.resolve()
    since = psutil.Process().create_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() >= since and process.pid != os.getpid():
                paths = [process.cwd(), *(file.path for file in process.open_files())]
                if any(Path(path).is_relative_to(folder) for path in paths):
                    return True
    return False


def end_all(find: Callable[[], list[psutil.Process]]) -> None:
    for _ in range(50):  # again and again, since a job may be forking
        if not (processes := find()):
            return
        _each(processes, psutil.Process.kill)


def _each(processes: list[psutil.Process], act: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            act(process)
