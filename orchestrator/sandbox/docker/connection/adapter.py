"""Gives the Docker SDK a plain socket to an engine, wherever that engine is.

The SDK's own ssh and TLS connections cannot be half closed, or used through their descriptor.
"""

import http.client
import io
import socket
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from docker.transport.unixconn import UnixHTTPAdapter
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.docker.connection.ssh import SshDialer
from orchestrator.sandbox.docker.connection.tcp import dial_tcp
from orchestrator.support.docker_host import DockerHost

_KEPT_OPEN = 4  # idle connections; over ssh each is one of the ten sessions that a login may have
_EXIT_WAIT = 5.0  # for ssh, once its connection has ended


class EngineAdapter(UnixHTTPAdapter):
    """Has one pool of connections, where the SDK would connect anew for each URL."""

    def __init__(self, host: DockerHost) -> None:
        super().__init__(host.socket_path or "")
        ssh = SshDialer(host.url) if host.url.startswith("ssh://") else None
        self._pool = HTTPConnectionPool("localhost", maxsize=_KEPT_OPEN, engine=host, ssh=ssh)
        self._pool.ConnectionCls = _Connection

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return self._pool

    def close(self) -> None:
        self._pool.close()


class _Connection(HTTPConnection):
    def __init__(self, *args: Any, engine: DockerHost, ssh: SshDialer | None, **rest: Any) -> None:
        super().__init__(*args, **rest)
        self._engine = engine
        self._ssh = ssh
        self._why_ended: Future[str] | None = None

    def connect(self) -> None:
        if self._ssh:
            self.sock, self._why_ended = self._ssh()
        elif path := self._engine.socket_path:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.connect(path)
        else:
            try:
                self.sock = dial_tcp(self._engine.url, self._engine.tls)
            except OSError as error:
                raise SandboxDown(self._explain_tcp(str(error))) from None
        self.sock.settimeout(self.timeout)

    def putheader(self, header: str, *values: str) -> None:  # type: ignore[override]
        if header == "Upgrade":
            self.response_class = _UnbufferedResponse
        super().putheader(header, *values)

    def getresponse(self) -> Any:
        try:
            return super().getresponse()
        except ConnectionError:
            if self._why_ended:
                with suppress(TimeoutError):
                    raise SandboxDown(self._why_ended.result(_EXIT_WAIT)) from None
            elif not self._engine.socket_path:
                raise SandboxDown(self._explain_tcp("it closed the connection")) from None
            raise

    def _explain_tcp(self, why: str) -> str:
        certificates = ", and that each side trusts the other's certificate" * bool(
            self._engine.tls
        )
        return (
            f"The engine at {self._engine.url} cannot be reached ({why}). "
            f"Check that it listens there{certificates}."
        )


class _UnbufferedResponse(http.client.HTTPResponse):
    """A command's first output can arrive with the headers, and must be left in the socket."""

    def __init__(self, sock: socket.socket, *args: Any, **rest: Any) -> None:
        super().__init__(sock, *args, **rest)
        self.fp = io.BufferedReader(self.fp.detach(), buffer_size=1)
