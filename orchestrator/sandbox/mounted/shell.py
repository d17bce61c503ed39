"""Runs commands in a sandbox, each in a fresh shell, over resident channels."""

import asyncio
import os
import re
import shlex
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from orchestrator.journal.redaction import Redactor, spellings
from orchestrator.sandbox.base import (
    DEFAULT_TIMEOUT,
    ByteStream,
    ExecResult,
    SandboxDiskFull,
    SandboxDown,
    SandboxHooks,
)
from orchestrator.sandbox.mounted.channel import Channel
from orchestrator.sandbox.mounted.output import Output
from orchestrator.sandbox.mounted.runtime import CHOWN_TO_HOST, Pipes, Runtime
from orchestrator.sandbox.mounted.stream import PipeStream, write_all
from orchestrator.support.aio import StopCondition, after, in_thread
from orchestrator.support.files import create_anew, open_regular, remove

_POLL = 0.05
_SHOW_EVERY = 0.25
_SHOWN = 32_000  # bytes: far more than a page shows, so that its cut splits no secret unseen
_ANSWER_WAIT = 30.0
_KILL_WAIT = 3.0
_SPILLS_KEPT = 16
_ERRORS_KEPT = 2000  # bytes of a stream's standard error


class Shell:
    """Passes commands to a channel as files in the shared folder, and reads their output there."""

    def __init__(self, runtime: Runtime, hooks: SandboxHooks | None = None) -> None:
        self.runtime = runtime
        self._hooks = hooks or SandboxHooks()
        self.redactor = Redactor(spellings(runtime.config.secrets.values()))
        self._variables: dict[str, str] = {}  # for every command, and in no file or setting
        self._io = runtime.folder / "io"
        self._idle: list[Channel] = []
        self._running: set[str] = set()
        self._opening = asyncio.Lock()

    async def ready(self) -> None:
        """Return once a command could run. Free while a channel is alive. Raises SandboxDown."""
        async with self._opening:
            self._idle = [channel for channel in self._idle if channel.is_open]
            if not self._idle:
                self._idle.append(await self._hooks.retry(self._open))

    async def run(
        self,
        command: str,
        stop: StopCondition | None = None,
        *,
        limit: int = 16_000,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        spill: bool = False,
        masked: bool = True,
    ) -> ExecResult:
        """Run a command once, until it exits or `stop` returns. Keeps `limit` bytes of output."""
        await self.ready()
        with self._files(_exports(env) + command, stdin, limit, masked) as (name, output):
            channel = self._idle.pop()
            began = time.monotonic()
            answer = channel.ask("run", name)
            showing = asyncio.create_task(self._show(name, output)) if masked else None
            try:
                stopped = await _watch(answer, stop or after(DEFAULT_TIMEOUT), output)
            finally:
                if showing:
                    showing.cancel()
                if not answer.done():
                    channel.interrupt()
                    await asyncio.wait([answer], timeout=_KILL_WAIT)
                if answer.done() and channel.is_open:
                    self._idle.append(channel)
                    remove(self._io / f"{name}.pid")
                else:
                    channel.close()
            code = None if stopped else answer.result()
            head, cut, tail = output.ends()
            if code != 0 and b"fork" in head + tail:
                channel.close()  # the next one checks that processes have not run out
            kept = self._spill(name, output) if cut and spill else None
        ended: Literal["exited", "stopped", "lost"]
        ended = "stopped" if stopped else "lost" if code is None else "exited"
        return ExecResult(ended, code, head, cut, tail, time.monotonic() - began, kept)

    async def _show(self, name: str, output: Output) -> None:
        """Pass on a command's output as it grows, until cancelled."""
        shown = b""
        try:
            while True:
                await asyncio.sleep(_SHOW_EVERY)
                if (latest := output.latest(_SHOWN)) != shown:
                    self._hooks.on_output(name, shown := latest)
        finally:
            if shown:
                self._hooks.on_output(name, b"")

    @asynccontextmanager
    async def stream(
        self, command: str, env: Mapping[str, str] | None = None
    ) -> AsyncIterator[ByteStream]:
        await self.ready()
        with self._files(_exports(env) + command, b"", _ERRORS_KEPT) as (name, errors):
            stream = PipeStream(await self._start_channel(), errors)
            trimming = asyncio.create_task(_keep_small(errors))
            try:
                await stream.write(f"stream {name}\n".encode())
                yield stream
            finally:
                trimming.cancel()
                stream.close()
                await self._end(name)

    async def _end(self, name: str) -> None:
        """End a command through an idle channel. With none, the next one to open does it."""
        if self._idle:
            channel = self._idle.pop()
            answer = channel.ask("end", name)
            try:
                await asyncio.wait([answer], timeout=_KILL_WAIT)
            finally:
                if answer.done() and channel.is_open:
                    self._idle.append(channel)
                    remove(self._io / f"{name}.pid")
                else:
                    channel.close()

    async def chown_to_host(self) -> None:
        """Give the user the files that root made, so that the host can read and delete them."""
        if not self.runtime.foreign_owner:
            return
        await self.ready()
        if self.runtime.user:
            await in_thread(self.runtime.chown, "host")
        else:
            await self.run(CHOWN_TO_HOST)

    async def chown_to_user(self) -> None:
        """Undo `chown_to_host`, after which only root could write in the workspace."""
        if self.runtime.foreign_owner and (self._idle or self._running) and self.runtime.user:
            await in_thread(self.runtime.chown, "user")

    async def wipe(self) -> None:
        """Destroy every trace of past commands that the supervisor itself left in the sandbox."""
        holders = await self.run("ls -l /proc/[0-9]*/fd | grep -o '[0-9a-f]*\\.bg'", limit=1 << 20)
        held = set(re.findall(r"\w+\.bg", holders.text))
        await self.chown_to_host()  # an agent in direct mode has written files since the snapshot
        for path in [*self._io.iterdir(), *(self.runtime.folder / "mail").glob("*")]:
            if path.name != "sweeper":
                _empty(path)
                if path.name not in held:
                    with suppress(OSError):
                        remove(path)
        await self.chown_to_user()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _open(self) -> Channel:
        for pause in (0.2, 1.0):
            with suppress(_Unresponsive):
                return await self._connect()
            await asyncio.sleep(pause)
        # Out of processes or memory, most likely. A restart keeps the files, but costs the jobs.
        await in_thread(self.runtime.kill)
        return await self._connect()

    async def _connect(self) -> Channel:
        if (found := await in_thread(self.runtime.start)) != "running":
            self._hooks.on_start(found)
        try:
            channel = Channel(await self._start_channel())
        except SandboxDiskFull:
            raise
        except SandboxDown as error:
            raise _Unresponsive(str(error)) from None
        orphans = {path.stem for path in self._io.glob("*.pid")} - self._running
        for verb, name in [("ping", "0"), *(("end", n) for n in orphans if n.isalnum())]:
            answer = channel.ask(verb, name)
            await asyncio.wait([answer], timeout=_ANSWER_WAIT)
            if not answer.done() or answer.result() != 0:
                channel.close()
                raise _Unresponsive("The sandbox's shell does not answer. It needs a POSIX `sh`.")
            remove(self._io / f"{name}.pid")
            _empty(self._io / f"{name}.out")  # nobody has masked it
            self._retire(name)
        return channel

    async def _start_channel(self) -> Pipes:
        pipes = await in_thread(self.runtime.connect)
        try:
            with suppress(OSError):  # the end of its output says that it is gone
                await write_all(pipes.sink, first_line(self._variables))
        except BaseException:
            pipes.close()
            raise
        return pipes

    @contextmanager
    def _files(
        self, script: str, stdin: bytes, limit: int, masked: bool = True
    ) -> Iterator[tuple[str, Output]]:
        name = uuid.uuid4().hex[:12]
        self.runtime.workspace.mkdir(exist_ok=True)  # on the host, it can be deleted
        for suffix, data in [("sh", script.encode(errors="replace") + b"\n"), ("in", stdin)]:
            os.close(create_anew(self._io / f"{name}.{suffix}", data))
        redactor = self.redactor if masked else Redactor()
        output = Output(self._io / f"{name}.out", limit, redactor, shared=bool(self.runtime.user))
        self._running.add(name)
        try:
            yield name, output
        finally:
            self._running.remove(name)
            output.destroy()
            self._retire(name)

    def _retire(self, name: str) -> None:
        for suffix in ("sh", "in"):
            _empty(self._io / f"{name}.{suffix}")
            remove(self._io / f"{name}.{suffix}")
        with suppress(OSError):
            (self._io / f"{name}.out").rename(self._io / f"{name}.bg")  # for the sweeper

    def _spill(self, name: str, output: Output) -> str | None:
        if (data := output.whole()) is None:
            return None
        for old in sorted(self._io.glob("*.txt"), key=lambda p: -p.lstat().st_mtime)[_SPILLS_KEPT:]:
            remove(old)
        os.close(create_anew(self._io / f"{name}.txt", data))
        return f"{self.runtime.control}/io/{name}.txt"


class _Unresponsive(SandboxDown):
    """The sandbox runs, but no channel can be had."""


async def _watch(answer: asyncio.Future[int | None], stop: StopCondition, output: Output) -> bool:
    """Keep the output small until the command ends. True if `stop` came first."""
    stopping = asyncio.ensure_future(stop())
    either: list[asyncio.Future[Any]] = [answer, stopping]
    try:
        while not (answer.done() or stopping.done()):
            await asyncio.wait(either, timeout=_POLL, return_when=asyncio.FIRST_COMPLETED)
            output.trim()
    finally:
        stopping.cancel()
    return not answer.done()


async def _keep_small(output: Output) -> None:
    while True:
        await asyncio.sleep(_POLL)
        output.trim()


def _exports(env: Mapping[str, str] | None) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in (env or {}).items())


def first_line(variables: Mapping[str, str], script: str = "") -> bytes:
    """What a channel evaluates before any request. In a quoted value, $newline is a line break."""
    words = (f"{name}={shlex.quote(value)}" for name, value in variables.items())
    line = "".join(f"export {word};" for word in words).replace("\n", "'\"$newline\"'")
    return f"{line}{script}\n".encode(errors="surrogateescape")


def _empty(path: Path) -> None:
    with suppress(OSError):
        os.close(open_regular(path, os.O_WRONLY | os.O_TRUNC))
