"""HTTP over the connections of a sandbox's relay, so it needs no network and no port here."""

import asyncio
import socket
from collections.abc import Callable
from http import HTTPStatus

import h11

from orchestrator.models.wire import encode
from orchestrator.sandbox.network.tunnels import Tunnel

_LARGEST_BODY = 64 << 20


class Exchange:
    """One request, and the means to answer it. Answering a client that has left does nothing."""

    def __init__(self, connection: "_Connection", head: h11.Request) -> None:
        self.method = head.method.decode()
        self.target = head.target.decode()
        self.headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        self.body = b""
        self.content_type = "application/json"
        self.began = False
        self.over = asyncio.Event()  # it is answered, or its client has left
        self._connection = connection
        self._held = b""

    def send(self, data: bytes) -> None:
        self._connection.send(*self._head(200), h11.Data(data))

    def hold(self, data: bytes) -> None:
        self._held += data

    def discard(self) -> None:
        self._held = b""

    def finish(self, status: int = 200) -> None:
        """Send what was held back, and end the response."""
        self._connection.send(*self._head(status), h11.Data(self._held), h11.EndOfMessage())
        self.over.set()
        self._connection.next_request()

    def refuse(self, status: int, message: str, code: str | None = None) -> None:
        """Answer with an error that clients of both providers can read; or, too late, hang up."""
        if self.began:
            self._connection.close()
            return
        error = {"type": "invalid_request_error", "message": message, "code": code}
        self.content_type = "application/json"
        self._held = encode({"type": "error", "error": error})
        self.finish(status)

    def _head(self, status: int) -> list[h11.Event]:
        """The response's head, if it has yet to be sent."""
        if self.began:
            return []
        self.began = True
        headers = [("content-type", self.content_type)]
        reason = HTTPStatus(status).phrase
        return [h11.Response(status_code=status, headers=headers, reason=reason)]


class _Connection(asyncio.Protocol):
    def __init__(self, server: "GatewayServer") -> None:
        self._server = server
        self._http = h11.Connection(h11.SERVER)
        self._exchange: Exchange | None = None
        self._pieces: list[bytes] = []  # of the body that is arriving
        self._size = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._server.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        self.close()

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        try:
            while not isinstance(event := self._http.next_event(), type):  # until it needs more
                self._take(event)
        except h11.RemoteProtocolError:
            self.close()
        else:
            if event is h11.PAUSED:  # no client of a model sends ahead of its answer
                self.close()

    def _take(self, event: h11.Event) -> None:
        if isinstance(event, h11.Request):
            self._exchange = Exchange(self, event)
            if self._http.they_are_waiting_for_100_continue:
                self.send(h11.InformationalResponse(status_code=100, headers=[]))
        elif isinstance(event, h11.Data):
            self._pieces.append(event.data)
            self._size += len(event.data)
            if self._size > _LARGEST_BODY:
                raise h11.RemoteProtocolError("too large")
        elif self._exchange and isinstance(event, h11.EndOfMessage):
            self._exchange.body = b"".join(self._pieces)
            self._pieces = []
            self._size = 0
            self._server.receive(self._exchange)

    def send(self, *events: h11.Event) -> None:
        """In one write, since each one wakes the relay in the sandbox and then the agent."""
        if self._exchange and self._exchange.method == "HEAD":
            events = tuple(event for event in events if not isinstance(event, h11.Data))
        if not self._transport.is_closing():
            self._transport.write(b"".join(self._http.send(event) or b"" for event in events))

    def next_request(self) -> None:
        if self._http.our_state is h11.DONE and self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
        else:
            self.close()

    def close(self) -> None:
        self._transport.close()
        if self._exchange:
            self._exchange.over.set()


class GatewayServer:
    """Calls `receive` with each complete request."""

    def __init__(self, receive: Callable[[Exchange], None]) -> None:
        self.receive = receive
        self.connections: set[_Connection] = set()

    async def serve(self, tunnel: Tunnel) -> None:
        """Through a pair of sockets, so that an answer is sent without waiting for its client."""
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.setblocking(False)
            loop = asyncio.get_running_loop()
            await loop.connect_accepted_socket(lambda: _Connection(self), ours)
            await tunnel.join(theirs)

    def close(self) -> None:
        for connection in list(self.connections):
            connection.close()
