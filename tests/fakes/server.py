"""Keep-alive HTTP/1.1 on loopback, with the controls that playing a fault needs."""

import contextlib
import json
import select
import socket
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any


class Exchange(BaseHTTPRequestHandler):
    """One connection. Its methods answer the request now under way."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"
    encode: Callable[[str], bytes]  # from server-sent events to what goes on the wire

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # clients are cancelled and killed on purpose
            super().handle()

    def do_GET(self) -> None:
        self.server.serve(self)

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        self.data = self.rfile.read(length)
        if len(self.data) < length:
            raise ConnectionAbortedError
        self.encode = str.encode
        self.server.serve(self)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def send_json(self, status: int, body: Any, headers: dict[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        usual = {"content-type": "application/json", "content-length": str(len(data))}
        self._begin(status, usual | (headers or {}))
        self.wfile.write(data)

    def open_stream(self, content_type: str = "text/event-stream") -> None:
        self._begin(200, {"content-type": content_type, "transfer-encoding": "chunked"})

    def stream(self, text: str) -> None:
        if data := self.encode(text):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def end_stream(self) -> None:
        self.wfile.write(b"0\r\n\r\n")

    def left_within(self, seconds: float | None) -> bool:
        """Wait, and say whether the connection was closed meanwhile, from either end."""
        # A client sends nothing while it waits for a reply, so readable means closed.
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        return bool(poll.poll(None if seconds is None else seconds * 1000))

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        self.send_header("date", self.date_time_string(time.time()))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


class Server(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, serve: Callable[[Exchange], None], port: int) -> None:
        super().__init__(("127.0.0.1", port), Exchange)
        self.serve = serve
        self.connections: list[socket.socket] = []
        self._thread = threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True)

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.append(request)
        super().process_request(request, client_address)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self.shutdown()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()
