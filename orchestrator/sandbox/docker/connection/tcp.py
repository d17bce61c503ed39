"""Reaches an engine over TCP, with or without TLS."""

import selectors
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

from docker.tls import TLSConfig

T = TypeVar("T")

_CONNECT_WAIT = 15
_CHUNK = 1 << 16
# A dead link is noticed in a minute. Each system has only some of these.
_KEEP_ALIVE = {
    "TCP_KEEPIDLE": 15,
    "TCP_KEEPALIVE": 15,
    "TCP_KEEPINTVL": 15,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": 60_000,
}


def dial_tcp(url: str, tls: TLSConfig | None) -> socket.socket:
    """A socket that carries plain text either way, since commands use its bare descriptor."""
    parts = urlsplit(url)
    host = parts.hostname or "127.0.0.1"
    link = socket.create_connection((host, parts.port or (2376 if tls else 2375)), _CONNECT_WAIT)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    if tls is None:
        return link
    with link:
        encrypted = _context(tls).wrap_socket(link, server_hostname=host)
    ours, theirs = socket.socketpair()
    threading.Thread(target=_TlsRelay(theirs, encrypted).run, daemon=True).start()
    return ours


def _context(tls: TLSConfig) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=tls.ca_cert if tls.verify else None)
    # Docker's own guide makes an authority's certificate that the strict rules refuse.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not tls.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if tls.cert:
        context.load_cert_chain(*tls.cert)
    return context


class _TlsRelay:
    """Copies both ways between a plain socket and an encrypted one, and then closes them."""

    def __init__(self, plain: socket.socket, encrypted: ssl.SSLSocket) -> None:
        self._plain = plain
        self._encrypted = encrypted
        self._lock = threading.Lock()  # OpenSSL allows one call at a time
        encrypted.setblocking(False)

    def run(self) -> None:
        sending = threading.Thread(target=self._send, daemon=True)
        sending.start()
        with self._plain, self._encrypted:
            with suppress(OSError):
                while data := self._when_ready(self._encrypted.recv, _CHUNK):
                    self._plain.sendall(data)
            with suppress(OSError):
                self._plain.shutdown(socket.SHUT_RDWR)
            self._shut_down(socket.SHUT_RDWR)
            sending.join()

    def _send(self) -> None:
        with suppress(OSError):
            while data := self._plain.recv(_CHUNK):
                while data:
                    data = data[self._when_ready(self._encrypted.send, data) :]
        self._shut_down(socket.SHUT_WR)

    def _shut_down(self, how: int) -> None:
        with suppress(OSError):  # SSLSocket's own method would stop decrypting what still comes
            socket.socket.shutdown(self._encrypted, how)

    def _when_ready(self, call: Callable[..., T], argument: object) -> T:
        while True:
            try:
                with self._lock:
                    return call(argument)
            except ssl.SSLWantReadError:
                awaited = selectors.EVENT_READ
            except ssl.SSLWantWriteError:
                awaited = selectors.EVENT_WRITE
            with selectors.DefaultSelector() as selector:
                selector.register(self._encrypted, awaited)
                selector.select()
