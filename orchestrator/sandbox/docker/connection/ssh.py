"""Reaches a remote engine through the user's own OpenSSH, with their keys and configuration."""

import os
import shlex
import socket
import stat
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestrator.sandbox.base import SandboxDown
from orchestrator.support.text import one_line, printable

# Nothing may prompt, and what a person's own sessions do on login is not for these.
_ALWAYS = ("BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes", "RequestTTY=no")
# Each is set only where `ssh -G` prints the first value, which means that the user has no other.
_UNLESS_SET = {
    "connecttimeout": ("none", "15"),
    "serveraliveinterval": ("0", "10"),  # three unanswered ones end the connection
    "controlpersist": ("no", "20"),
}
_REMEDIES = {
    "Host key verification failed": "Run `{ssh}` once, and check the host's key.",
    "Permission denied (": (
        "`{ssh}` must log in without a prompt. Add your key with `ssh-copy-id` and `ssh-add`, "
        "or keep a ControlMaster connection open."
    ),
    "permission denied": "That user must join the docker group there.",
    "not found": "Install Docker there, on the PATH of a command that is run over ssh.",
    "dial unix": "Start Docker there.",
    "Is the docker daemon running": "Start Docker there.",
}
_OTHERWISE = "Check that `{ssh} docker version` works."


class SshDialer:
    """Starts one ssh for each connection. They share a login, so that only the first is slow."""

    def __init__(self, url: str) -> None:
        self._url = url
        parts = urlsplit(url)
        user, _, _ = parts.netloc.rpartition("@")
        # Not `hostname`, which is in lower case: a Host in ssh's configuration need not be.
        host = parts.netloc.rpartition("@")[2].removesuffix(f":{parts.port}").strip("[]")
        self._port = ["-p", str(parts.port)] if parts.port else []
        self._destination = f"{unquote(user)}@{host}" if user else host
        engine = ["--host", f"unix://{parts.path}"] if parts.path.strip("/") else []
        self._remote_command = shlex.join(["docker", *engine, "system", "dial-stdio"])

    def __call__(self) -> tuple[socket.socket, "Future[str]"]:
        """A socket to the engine, and why ssh ended, once it has. It ends when the socket does."""
        try:
            command = self._command(*self._options, remote=self._remote_command)
        except FileNotFoundError:
            raise SandboxDown(f"{self._url} needs the ssh program. Install OpenSSH.") from None
        ours, theirs = socket.socketpair()
        errors = tempfile.TemporaryFile()  # noqa: SIM115  # a shared login would hold a pipe open
        with theirs:
            # In a session of its own, since Ctrl-C needs the link in order to pause the sandbox.
            process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=errors,
                start_new_session=True,
            )
        ended: Future[str] = Future()

        def wait() -> None:
            process.wait()
            with errors:
                errors.seek(0)
                ended.set_result(self._explain(errors.read().decode(errors="replace")))

        threading.Thread(target=wait, daemon=True).start()
        return ours, ended

    def _command(self, *options: str, remote: str) -> list[str]:
        return ["ssh", *options, *self._port, "--", self._destination, remote]

    @cached_property
    def _options(self) -> list[str]:
        always = [f"-o{option}" for option in _ALWAYS]
        shown = subprocess.run(
            self._command("-G", *always, remote="true"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        config = dict(line.partition(" ")[::2] for line in shown.stdout.splitlines())
        added = [f"{key}={to}" for key, (x, to) in _UNLESS_SET.items() if config.get(key) == x]
        if "controlpath" not in config and (folder := _private_folder()):
            # One login for each process, since a server allows few sessions on each.
            added += ["ControlMaster=auto", f"ControlPath={folder}/{os.getpid()}-%C"]
        return [*always, *(f"-o{option}" for option in added)]

    def _explain(self, errors: str) -> str:
        # The reason comes last, after any banner.
        said = one_line(printable(" ".join(errors.strip().splitlines()[-3:])), 500)
        remedy = next((text for sign, text in _REMEDIES.items() if sign in said), _OTHERWISE)
        ssh = shlex.join(["ssh", *self._port, self._destination])
        why = f"ssh says: {said.rstrip('.')}." if said else "The connection was lost."
        return f"The engine at {self._url} cannot be reached. {why} {remedy.format(ssh=ssh)}"


def _private_folder() -> Path | None:
    """For the sockets of shared logins, which ssh deletes. TMPDIR can be too long for a socket."""
    folder = Path(f"/tmp/orchestrate-ssh-{os.geteuid()}")
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        info = folder.lstat()
        if (info.st_uid, info.st_mode & ~stat.S_ISGID) == (os.geteuid(), stat.S_IFDIR | 0o700):
            return folder
    return None
