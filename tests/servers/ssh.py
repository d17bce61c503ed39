"""A real OpenSSH server on loopback, behind which this machine's Docker counts as remote."""

import os
import shlex
import shutil
import signal
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.images import lacking

ALIAS = "GPU-box"  # known only to ssh's configuration, as a user's would be
# .ci/run unpacks it there, since installing the package would start a server for everyone.
_UNPACKED = Path(__file__).parents[2] / ".cache/openssh-server/usr/sbin"
_NOBODY = 65534


class SshServer(socketserver.TCPServer):
    """Starts an unprivileged sshd for each connection. `env` points a supervisor at it."""

    def __init__(self, folder, engine_socket):
        super().__init__(("127.0.0.1", 0), None)
        self.folder = folder
        self.is_up = True
        self.logins = []  # the sshd of each connection so far
        self.config = folder / "ssh_config"
        self.env = {"DOCKER_HOST": f"ssh://{ALIAS}", "PATH": f"{folder}/bin:{os.environ['PATH']}"}
        self._lock = threading.Lock()
        self._ids = {}
        if os.geteuid() == 0:
            groups = [os.stat(engine_socket).st_gid]
            self._ids = {"user": _NOBODY, "group": _NOBODY, "extra_groups": groups}
        self._set_up_server(engine_socket)
        self._set_up_client()

    def _set_up_server(self, engine_socket):
        program = shutil.which("sshd", path=f"{_UNPACKED}:/usr/sbin")
        if not (program and list(Path("/usr/lib").glob("*/libnss_wrapper.so"))):
            lacking("needs sshd and libnss-wrapper, which .ci/run provides")
        folder = self.folder
        shutil.copy(program, folder)  # the checkout may be closed to its user
        for key in ("host_key", "user_key"):
            subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", folder / key], check=True)
        uid = self._ids.get("user", os.geteuid())
        (folder / "passwd").write_text(f"researcher:x:{uid}:{uid}::{folder}:/bin/sh\n")
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host_key\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\n"
            "AuthenticationMethods publickey\n"
            "DisableForwarding yes\n"
            "StrictModes no\n"
            f"SetEnv DOCKER_HOST=unix://{engine_socket}\n"
        )
        for path in (folder, folder / "host_key"):
            os.chown(path, uid, -1)

    def _set_up_client(self):
        folder = self.folder
        (folder / "known_hosts").write_text(f"gpu-box {(folder / 'host_key.pub').read_text()}")
        self.config.write_text(
            f"Host {ALIAS}\n"
            "HostName 127.0.0.1\n"
            f"Port {self.server_address[1]}\n"
            "User researcher\n"
            "HostKeyAlias gpu-box\n"
            f"IdentityFile {folder}/user_key\n"
            "IdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known_hosts\n"
        )
        # ssh finds its configuration by the account, whatever HOME says.
        wrapper = folder / "bin" / "ssh"
        wrapper.parent.mkdir()
        words = shlex.join([shutil.which("ssh"), "-F", str(self.config)])
        wrapper.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        wrapper.chmod(0o755)

    def process_request(self, request, client_address):
        accounts = {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": f"{self.folder}/passwd",
            "NSS_WRAPPER_GROUP": "/etc/group",
        }
        command = [self.folder / "sshd", "-iq", "-f", self.folder / "sshd_config"]
        options = {"stdin": request, "stdout": request, "stderr": subprocess.DEVNULL, **self._ids}
        with request, self._lock:
            if self.is_up:
                self.logins.append(
                    subprocess.Popen(command, env=accounts, process_group=0, **options)
                )

    def _cut_off(self, number):
        with self._lock:
            self.is_up = False
            for login in self.logins:
                if login.poll() is None:
                    os.killpg(login.pid, number)

    def go_silent(self):
        """Leave the connections open and answer nothing, as after a laptop's sleep."""
        self._cut_off(signal.SIGSTOP)

    def go_down(self):
        """Break every connection, and refuse new ones until `is_up` is set."""
        self._cut_off(signal.SIGKILL)


@contextmanager
def ssh_server(docker_client):
    with (
        tempfile.TemporaryDirectory(prefix="sshd-", dir="/tmp") as folder,
        SshServer(Path(folder), docker_client.host.socket_path) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            server.go_down()
            for login in server.logins:
                login.wait()
