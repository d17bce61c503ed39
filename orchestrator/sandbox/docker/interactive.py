"""A person's shell in a container."""

import os
import socket
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from docker.errors import APIError
from docker.utils.socket import frames_iter

from orchestrator.sandbox.base import KILLED
from orchestrator.sandbox.common.interactive import RUN_FOR_PERSON
from orchestrator.sandbox.common.runtime import Runtime
from orchestrator.sandbox.common.shell import first_line
from orchestrator.sandbox.docker.client import reaching_engine, start_exec

_SCRIPT = (
    "echo $$ >{pid}; {resize}PATH=$ORCHESTRATE_DIR/bin:$PATH; {run}; "
    'code=$?; rm -f {pid}; exit "$code"'
)
# Docker leaves a command running when its client goes, so a channel waits to hang up on it.
_GUARD = 'read -r _; read -r leader <{pid} && rm {pid} && kill -HUP "-$leader"; exit'


class ContainerProcess:
    """Implements `InteractiveProcess`, as `docker exec -i` does, with `-t` if it has a size."""

    def __init__(
        self,
        api: Any,
        container: str,
        runtime: Runtime,
        variables: Mapping[str, str],
        size: os.terminal_size | None,
    ) -> None:
        self._api = api
        self._has_terminal = size is not None
        pid = f"/dev/shm/.orchestrate-shell-{uuid.uuid4().hex[:12]}"
        # The engine can resize a terminal only after the command has started.
        resize = f"stty rows {size.lines} cols {size.columns}; " if size else ""
        script = _SCRIPT.format(pid=pid, resize=resize, run=RUN_FOR_PERSON)
        self._guard = runtime.connect()
        os.write(self._guard.sink, first_line({}, _GUARD.format(pid=pid)))
        with reaching_engine():
            self._id = api.exec_create(
                container,
                ["sh", "-c", script, f"{runtime.control}/bin/channel"],
                stdin=True,
                tty=self._has_terminal,
                user=runtime.user or "",
                environment=dict(variables),
            )["Id"]
            self._socket = socket.socket(fileno=start_exec(api, self._id, self._has_terminal))
        self._socket.setblocking(True)

    def feed(self, chunks: Iterator[bytes]) -> None:
        for chunk in chunks:
            self._socket.sendall(chunk)
        self._socket.shutdown(socket.SHUT_WR)

    def output(self) -> Iterator[tuple[int, bytes]]:
        with suppress(ConnectionResetError):  # it ended with some of its input unread
            yield from frames_iter(self._socket, self._has_terminal)  # type: ignore[no-untyped-call]

    def exit_code(self) -> int:
        with reaching_engine(), suppress(APIError):  # its container may be gone
            if (code := self._api.exec_inspect(self._id)["ExitCode"]) is not None:
                return int(code)
        return KILLED

    def resize(self, size: os.terminal_size) -> None:
        with reaching_engine(), suppress(APIError):
            self._api.exec_resize(self._id, height=size.lines, width=size.columns)

    def close(self) -> None:
        self._guard.close()
        self._socket.close()
