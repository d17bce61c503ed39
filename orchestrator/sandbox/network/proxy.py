"""The HTTP proxy that is a sandbox's only way out when its `network` is an allow-list."""

import asyncio
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import h11

from orchestrator.journal.events import REFUSED_HOSTS, HostOutcome
from orchestrator.sandbox.network.policy import LOCALHOST, Address, AllowList, NotReached
from orchestrator.sandbox.network.tunnels import Tunnel
from orchestrator.support.aio import background
from orchestrator.support.templates import message
from orchestrator.task.sections.sandbox.network import with_port

# It is fixed, because a job keeps its variables while the relay is started again.
PROXY_PORT = 31280
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_TIME_TO_CONNECT = 15.0  # for each address
_LONGEST_HEAD = 1 << 16
_HOST = re.compile(r"[\w.-]{1,254}|[0-9a-fA-F:.]{2,45}", re.ASCII)
_FOR_THE_PROXY = (b"host", b"connection", b"keep-alive", b"upgrade", b"proxy-")


class Proxy:
    """Takes CONNECT and plain HTTP. `on_host` hears each HOST:PORT, and what became of it."""

    def __init__(self, items: tuple[str, ...], on_host: Callable[[str, HostOutcome], None]) -> None:
        self._allowed = AllowList(items)
        self._on_host = on_host

    @property
    def ports(self) -> list[int]:
        """For the relay. Programs use no proxy for localhost, so its listed ports are forwarded."""
        return [PROXY_PORT, *sorted(filter(None, self._allowed.local_ports - {PROXY_PORT}))]

    @property
    def variables(self) -> dict[str, str]:
        url = f"http://127.0.0.1:{PROXY_PORT}"
        # With all of this machine's localhost listed, the sandbox's own has only this address left.
        own = "0.0.0.0" if None in self._allowed.local_ports else "localhost,127.0.0.1,::1,0.0.0.0"
        return {name: own if name.lower() == "no_proxy" else url for name in PROXY_VARIABLES}

    async def serve(self, tunnel: Tunnel) -> None:
        if tunnel.port != PROXY_PORT:
            with suppress(NotReached), await self._connect(LOCALHOST, tunnel.port) as server:
                await tunnel.join(server)
            return
        client = h11.Connection(h11.SERVER, _LONGEST_HEAD)
        try:
            request = await _next_event(client, tunnel)
            if not isinstance(request, h11.Request):
                return
            host, port = _destination(request)
        except (h11.ProtocolError, ValueError):
            await _answer(tunnel, 400, message("network", "bad_request"))
            return
        try:
            server = await self._connect(host, port)
        except NotReached as error:
            why = message("network", error.outcome, host=with_port(host, port))
            await _answer(tunnel, 403 if error.outcome in REFUSED_HOSTS else 502, why)
            return
        with server:
            if request.method == b"CONNECT":
                await tunnel.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                await asyncio.get_running_loop().sock_sendall(server, client.trailing_data[0])
                await tunnel.join(server)
            else:
                async with background(_pass_request(request, client, tunnel, server)):
                    await _pass_response(server, tunnel)

    async def _connect(self, host: str, port: int) -> socket.socket:
        try:
            server = await _connect_to_any(await self._allowed.addresses(host, port), port)
        except NotReached as error:
            self._on_host(with_port(host, port), error.outcome)
            raise
        self._on_host(with_port(host, port), "reached")
        return server


def _destination(request: h11.Request) -> tuple[str, int]:
    """Raises ValueError."""
    is_tunnel = request.method == b"CONNECT"
    url = urlsplit("//" * is_tunnel + request.target.decode())
    # In the case in which it was sent, or a secret in it would not be found and masked.
    host = re.sub(r"^.*@|:\d*$", "", url.netloc).strip("[]")
    if not (_HOST.fullmatch(host) and (url.port if is_tunnel else url.scheme == "http")):
        raise ValueError(request.target)
    return host, url.port or 80


async def _connect_to_any(addresses: list[Address], port: int) -> socket.socket:
    for address in addresses:
        with suppress(OSError):  # a time-out is one too
            server = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
            try:
                server.setblocking(False)
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                async with asyncio.timeout(_TIME_TO_CONNECT):
                    await asyncio.get_running_loop().sock_connect(server, (str(address), port))
            except BaseException:
                server.close()
                raise
            return server
    raise NotReached("unreachable")


async def _next_event(client: h11.Connection, tunnel: Tunnel) -> object:
    while (event := client.next_event()) is h11.NEED_DATA:
        client.receive_data(await tunnel.read())
    return event


async def _pass_request(
    request: h11.Request, client: h11.Connection, tunnel: Tunnel, server: socket.socket
) -> None:
    """Only this one, since a client's next request on the connection may be for another host."""
    authority, path = re.split(rb"(?=[/?]|$)", request.target.partition(b"//")[2], maxsplit=1)
    headers = [(b"Host", authority.rpartition(b"@")[2]), (b"Connection", b"close")]
    headers += (
        h for h in request.headers.raw_items() if not h[0].lower().startswith(_FOR_THE_PROXY)
    )
    target = path if path.startswith(b"/") else b"/" + path
    writer = h11.Connection(h11.CLIENT)
    with suppress(OSError, h11.ProtocolError):  # a server that stops listening may have an answer
        event: object = h11.Request(method=request.method, target=target, headers=headers)
        while isinstance(event, h11.Request | h11.Data | h11.EndOfMessage):
            await asyncio.get_running_loop().sock_sendall(server, writer.send(event))
            if isinstance(event, h11.EndOfMessage):
                break
            event = await _next_event(client, tunnel)
    while await tunnel.read():
        pass
    with suppress(OSError):
        server.shutdown(socket.SHUT_WR)


async def _pass_response(server: socket.socket, tunnel: Tunnel) -> None:
    """As it comes, but saying that the connection will close, which not every server does."""
    data = b""
    while True:
        head, is_whole, rest = data.partition(b"\r\n\r\n")
        if is_whole and re.match(rb"\S+ 1", head):  # 100 Continue, before the real answer
            await tunnel.write(head + is_whole)
            data = rest
        elif is_whole:
            head = re.sub(rb"(?i)\r\n(connection|keep-alive):[^\r]*", b"", head)
            data = head + b"\r\nConnection: close\r\n\r\n" + rest
            break
        elif len(data) < _LONGEST_HEAD and (
            more := await asyncio.get_running_loop().sock_recv(server, _LONGEST_HEAD)
        ):
            data += more
        else:
            break
    await tunnel.write(data)
    await tunnel.copy_from(server)


async def _answer(tunnel: Tunnel, status: int, why: str) -> None:
    """The reason is in the status line too, since after CONNECT no client shows a body."""
    head = f"HTTP/1.1 {status} {why}\r\nContent-Type: text/plain\r\nConnection: close"
    await tunnel.write(f"{head}\r\nContent-Length: {len(why) + 1}\r\n\r\n{why}\n".encode())
