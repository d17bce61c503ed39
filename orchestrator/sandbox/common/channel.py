"""The supervisor's end of a channel script."""

import asyncio
import os

from orchestrator.sandbox.common.runtime import Pipes


class Channel:
    """One resident shell, which runs one command at a time."""

    def __init__(self, pipes: Pipes) -> None:
        self._pipes = pipes
        self._text = b""
        self._awaited: tuple[bytes, asyncio.Future[int | None]] | None = None
        self._loop = asyncio.get_running_loop()
        self.is_open = True
        os.set_blocking(pipes.source, False)
        self._loop.add_reader(pipes.source, self._receive)

    def ask(self, verb: str, name: str = "") -> asyncio.Future[int | None]:
        """Send a request. The answer is an exit code, or None if the channel died first."""
        answer: asyncio.Future[int | None] = self._loop.create_future()
        self._awaited = (verb.encode(), answer)
        self._send(f"{verb} {name}\n")
        if not self.is_open:
            self._answer(None)
        return answer

    def interrupt(self) -> None:
        self._send("\n")

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._pipes.source)
            self._pipes.close()
            self._answer(None)

    def _send(self, line: str) -> None:
        try:
            if self.is_open:
                os.write(self._pipes.sink, line.encode())
        except OSError:
            self.close()

    def _answer(self, code: int | None) -> None:
        if self._awaited and not self._awaited[1].done():
            self._awaited[1].set_result(code)

    def _receive(self) -> None:
        try:
            data = os.read(self._pipes.source, 4096)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
            return
        *lines, rest = (self._text + self._pipes.decode(data)).split(b"\n")
        self._text = rest[-4096:]
        for line in lines:
            verb, _, code = line.partition(b" ")
            if not code.isdigit():
                continue  # the engine's own words, when it cannot start the channel
            if self._awaited and verb == self._awaited[0] and not self._awaited[1].done():
                self._answer(int(code))
            else:
                self.close()  # the waiting shell has died, so the two ends are out of step
