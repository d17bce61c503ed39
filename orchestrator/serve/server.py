"""Listens on loopback, and runs the application behind its guard."""

import secrets
import socket
from pathlib import Path

import uvicorn

from orchestrator.errors import InputError
from orchestrator.serve.guard import Guard
from orchestrator.serve.routes import application


class WebServer:
    """Has its port from the start, so the link works as soon as it is printed."""

    def __init__(self, runs_dir: Path, port: int) -> None:
        """Raises InputError."""
        if runs_dir.exists() and not runs_dir.is_dir():
            raise InputError(f"{runs_dir} is not a folder. Give the runs folder as --runs-dir.")
        self._socket = _listen(port)
        self.port: int = self._socket.getsockname()[1]
        token = secrets.token_urlsafe(32)
        self.link = f"http://127.0.0.1:{self.port}/?token={token}"
        config = uvicorn.Config(
            Guard(application(runs_dir), token),
            log_level="error",  # an access log would hold the token
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Blocks until a signal comes, or `stop` is called."""
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise InputError(
            f"Port {port} cannot be used: {cause}. Choose another with --port, "
            "or let --port 0 pick a free one."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener
