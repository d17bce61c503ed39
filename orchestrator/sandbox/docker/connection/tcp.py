"""Reaches an engine over TCP, with or without TLS."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from docker.tls import TLSConfig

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
    try:
        relay = _TlsRelay(link, _context(tls), host)
        relay.shake_hands()
    except OSError:
        link.close()
        raise
    ours, theirs = socket.socketpair()
    threading.Thread(target=relay.run, args=[theirs], daemon=True).start()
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
    """Copies both ways between a plain socket and an encrypted link, and then closes them.

    An SSLSocket would not do: it cannot be half closed, or shared by two threads.
    """

    def __init__(self, link: socket.socket, context: ssl.SSLContext, host: str) -> None:
        self._link = link
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._lock = threading.Lock()

    def shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                self._link.sendall(self._outgoing.read())
                if not self._incoming.write(self._link.recv(_CHUNK)):
                    self._incoming.write_eof()
        self._link.sendall(self._outgoing.read())
        self._link.settimeout(None)

    def run(self, plain: socket.socket) -> None:
        sending = threading.Thread(target=self._send, args=[plain], daemon=True)
        sending.start()
        with plain, self._link:
            with suppress(OSError):
                self._receive(plain)
            for each in (plain, self._link):
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
            sending.join()

    def _receive(self, plain: socket.socket) -> None:
        is_open = True
        while is_open and (encrypted := self._link.recv(_CHUNK)):
            data = b""
            with self._lock, suppress(ssl.SSLWantReadError):
                self._incoming.write(encrypted)
                with suppress(ssl.SSLZeroReturnError):
                    while piece := self._tls.read(_CHUNK):
                        data += piece
                is_open = False
            plain.sendall(data)

    def _send(self, plain: socket.socket) -> None:
        with suppress(OSError):
            while data := plain.recv(_CHUNK):
                self._send_after(partial(self._tls.write, data))
        with suppress(OSError):
            self._send_after(self._tls.unwrap)  # says that we send no more

    def _send_after(self, call: Callable[[], object]) -> None:
        with self._lock:
            with suppress(ssl.SSLWantReadError):
                call()
            encrypted = self._outgoing.read()
        self._link.sendall(encrypted)
