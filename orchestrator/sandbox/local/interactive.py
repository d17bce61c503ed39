"""A person's shell in a host or bubblewrap sandbox, run by a channel on a terminal or on FIFOs.

The person's own terminal is never handed in, so nothing inside can type on it or outlive it.
"""

import os
import select
import shlex
import termios
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from io import FileIO

from orchestrator.sandbox.base import KILLED
from orchestrator.sandbox.common.interactive import RUN_FOR_PERSON
from orchestrator.sandbox.common.runtime import Runtime
from orchestrator.sandbox.common.shell import first_line

# The end of the channel's input hangs up on the command, even if we are killed.
_SCRIPT = (
    "(read -r _ <&3; kill -HUP 0; kill 0) >/dev/null & guard=$!; exec 5>&1 3<&- {streams}; "
    '{run} 5>&-; echo $? >&5; kill "$guard"; exit'
)
_CHUNK = 1 << 16
_LAST_READS = 64  # enough to empty a buffer; a job that it left may write for ever


class LocalProcess:
    """Implements `InteractiveProcess`. `pty` is a terminal's master, and its path inside."""

    def __init__(
        self, runtime: Runtime, variables: Mapping[str, str], pty: tuple[int, str] | None
    ) -> None:
        self._code = KILLED
        self._input: FileIO | None = None
        self._outputs: dict[FileIO, int] = {}
        with ExitStack() as self._files:
            if pty:
                self._input = self._files.enter_context(FileIO(pty[0], "r+"))
                self._outputs[self._input] = 1
                streams = f"<>{shlex.quote(pty[1])} >&0 2>&0"
            else:
                streams = self._make_fifos(runtime)
            pipes = runtime.connect()
            self._answer = self._files.enter_context(FileIO(pipes.source))
            request = self._files.enter_context(open(pipes.sink, "wb"))
            request.write(
                first_line(variables, _SCRIPT.format(streams=streams, run=RUN_FOR_PERSON))
            )
            request.flush()
            self._files = self._files.pop_all()

    def _make_fifos(self, runtime: Runtime) -> str:
        name = f"bin/{uuid.uuid4().hex[:12]}"
        fifos = [runtime.folder / f"{name}.{number}" for number in range(3)]
        for number, fifo in enumerate(fifos):
            os.mkfifo(fifo, 0o600)
            self._files.callback(fifo.unlink, missing_ok=True)
            if number:
                self._outputs[self._files.enter_context(FileIO(fifo, "r+"))] = number
        self._input_fifo = fifos[0]
        inside = shlex.quote(f"{runtime.control}/{name}")
        return f"<{inside}.0 >{inside}.1 2>{inside}.2"

    def feed(self, chunks: Iterator[bytes]) -> None:
        with ExitStack() as stack:
            # Opening waits for the reader, which would otherwise miss an end that came at once.
            sink = self._input or stack.enter_context(
                FileIO(os.open(self._input_fifo, os.O_WRONLY), "w")
            )
            for chunk in chunks:
                sink.write(chunk)

    def output(self) -> Iterator[tuple[int, bytes]]:
        while self._answer not in select.select([self._answer, *self._outputs], [], [])[0]:
            yield from self._read_ready()
        self._code = int(self._answer.read(16) or KILLED)
        for _ in range(_LAST_READS):
            yield from self._read_ready()

    def _read_ready(self) -> Iterator[tuple[int, bytes]]:
        for source in select.select(self._outputs, [], [], 0)[0]:
            data = b""
            with suppress(OSError):  # that is how a terminal says that its other end is closed
                data = source.read(_CHUNK)
            if data:
                yield self._outputs[source], data
            else:
                del self._outputs[source]

    def exit_code(self) -> int:
        return self._code

    def resize(self, size: os.terminal_size) -> None:
        if self._input:
            termios.tcsetwinsize(self._input, (size.lines, size.columns))

    def close(self) -> None:
        self._files.close()
