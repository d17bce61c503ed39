"""A sandbox of Linux namespaces over this machine's own programs, for machines without Docker."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
import termios
import time
import uuid
from functools import cached_property
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.sandbox.base import (
    WORKSPACE,
    RunIdentity,
    SandboxConfig,
    SandboxDown,
    StartResult,
)
from orchestrator.sandbox.common import runtime
from orchestrator.sandbox.common.runtime import Pipes, Runtime
from orchestrator.sandbox.local import nvidia
from orchestrator.sandbox.local.host import HostBackend, HostProcesses
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from orchestrator.task.sections.types import split_mount

_SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/run/systemd/resolve")
_HOME = "/home/agent"
_DOOR_WAIT = 5.0
# What unlockpt and ptsname ask of Linux. Python has neither before 3.13.
_TIOCSPTLCK = 0x40045431
_TIOCGPTN = 0x80045430


def _isolation() -> list[str]:
    binds = [word for path in _SYSTEM for word in ("--ro-bind-try", path, path)]
    namespaces = ["--unshare-all", "--cap-drop", "ALL", "--hostname", "sandbox"]
    return ["bwrap", *namespaces, *binds, "--proc", "/proc", "--dev", "/dev"]


def _check_bubblewrap() -> None:
    if not shutil.which("bwrap"):
        raise InputError("bubblewrap is not installed. Install it: apt-get install bubblewrap.")
    trial = subprocess.run([*_isolation(), "/bin/true"], capture_output=True, text=True)
    if trial.returncode:
        raise InputError(
            f"bubblewrap cannot start here ({trial.stderr.strip()}). "
            "Allow unprivileged user namespaces, or use sandbox.kind: docker."
        )


class BubblewrapBackend(HostBackend):
    """Runs commands on this machine, in namespaces of their own."""

    def __init__(self, spec: SandboxSpec, owner: RunIdentity) -> None:
        _check_bubblewrap()
        super().__init__(spec, owner)

    def runtime(self, config: SandboxConfig) -> Runtime:
        return BubblewrapProcesses(self, config)

    @cached_property
    def gpu_arguments(self) -> list[str]:
        """Not found until a sandbox starts, since a login node has no GPU. Raises SandboxDown."""
        return nvidia.gpu_arguments(self.spec.gpus) if self.spec.gpus else []


class BubblewrapProcesses(HostProcesses):
    """The `Runtime` that is the processes in one set of namespaces."""

    backend: BubblewrapBackend

    def __init__(self, backend: BubblewrapBackend, config: SandboxConfig) -> None:
        super().__init__(backend, config)
        self.control = runtime.CONTROL
        self.workdir = WORKSPACE
        self._bin = self.folder / "bin"

    def places(self) -> dict[str, str]:
        path = f"{_HOME}/.local/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
        driver = {"PATH": f"{path}:{nvidia.PROGRAMS}", "LD_LIBRARY_PATH": nvidia.LIBRARIES}
        return {
            "HOME": _HOME,
            **(driver if self.backend.spec.gpus else {"PATH": path}),
            "PIP_BREAK_SYSTEM_PACKAGES": "1",  # /usr is read-only, so pip installs under HOME
            **({"GRADER": runtime.GRADER} if self.config.grader else {}),
        }

    def start(self) -> StartResult:
        gpus = "\n".join(self.backend.gpu_arguments)
        found = super().start()
        processes = self.processes()
        is_running = any(process.name() == "bwrap" for process in processes)
        started_with = self.folder / "gpus"
        if is_running and gpus == (started_with.read_text() if started_with.exists() else ""):
            return found
        if processes:  # they may have outlived a SLURM job, whose GPUs are now someone else's
            self.kill()
        started_with.write_text(gpus)
        runtime.install_scripts(self, "exec-server")
        for stale in [*self._bin.glob("*.in"), *self._bin.glob("*.out"), self._bin / "door"]:
            stale.unlink(missing_ok=True)
        os.mkfifo(self._bin / "door")
        with (self.folder / "errors").open("wb") as errors:
            self.launch(self._command(), stdin=subprocess.DEVNULL, stdout=errors, stderr=errors)
        return "created" if found == "created" else "restarted"

    def _command(self) -> list[str]:
        binds = [
            (str(self.workspace), self.workdir, True),
            (str(self.private / "home"), _HOME, True),
            (str(self.private / "tmp"), "/tmp", True),
            *((str(self.folder / n), f"{self.control}/{n}", n != "bin") for n in runtime.SHARED),
            *map(split_mount, self.backend.spec.mounts),
            *([(str(self.config.grader), runtime.GRADER, False)] if self.config.grader else []),
        ]
        network = ["--share-net"] if self.config.network is True else []
        command = [*_isolation(), "--as-pid-1", *network, *self.backend.gpu_arguments]
        for path in self.backend.owner.secret_paths:
            if path.is_dir() and any(map(path.is_relative_to, map(Path, _SYSTEM))):
                command += ["--tmpfs", str(path)]
        for source, target, writable in binds:
            command += ["--bind" if writable else "--ro-bind", source, target]
        return [*command, "/bin/sh", f"{self.control}/bin/exec-server"]

    def connect(self) -> Pipes:
        name = uuid.uuid4().hex[:12]
        door = self._open_door()
        try:
            for end in ("in", "out"):
                os.mkfifo(self._bin / f"{name}.{end}")
            # Both ends are open before the exec server's are, so neither side waits for the other.
            source = os.open(self._bin / f"{name}.out", os.O_RDONLY | os.O_NONBLOCK)
            sink = os.open(self._bin / f"{name}.in", os.O_RDWR)
            os.write(door, f"{name}\n".encode())
        finally:
            os.close(door)
        return Pipes(source, sink)

    def open_terminal(self, size: os.terminal_size) -> tuple[int, str]:
        """In the sandbox's own /dev/pts, which is a mount that nothing inside can replace."""
        processes = self.processes()
        outermost = [x for x in processes if x.name() == "bwrap" and x.parent() not in processes]
        if not (first := [child for bwrap in outermost for child in bwrap.children()]):
            raise SandboxDown("The bubblewrap sandbox is not running.")
        master = os.open(f"/proc/{first[0].pid}/root/dev/pts/ptmx", os.O_RDWR | os.O_NOCTTY)
        fcntl.ioctl(master, _TIOCSPTLCK, bytes(4))
        number = int.from_bytes(fcntl.ioctl(master, _TIOCGPTN, bytes(4)), sys.byteorder)
        termios.tcsetwinsize(master, (size.lines, size.columns))
        return master, f"/dev/pts/{number}"

    def _open_door(self) -> int:
        deadline = time.monotonic() + _DOOR_WAIT
        while time.monotonic() < deadline:
            try:
                return os.open(self._bin / "door", os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:  # nobody is listening yet
                    raise
                time.sleep(0.005)
        said = (self.folder / "errors").read_text(errors="replace")[-500:].strip()
        raise SandboxDown(f"The bubblewrap sandbox did not start. {said}")
