"""Runs commands in a sandbox, each in a fresh shell, over resident channels."""

import asyncio
import re
import shlex
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from orchestrator.journal.redaction import Redactor, spellings
from orchestrator.sandbox.base import (
    DEFAULT_TIMEOUT,
    ByteStream,
    ExecResult,
    SandboxDiskFull,
    SandboxDown,
    SandboxHooks,
    StartResult,
)
from orchestrator.sandbox.common.access import FolderAccess, LocalFolder
from orchestrator.sandbox.common.channel import Channel
from orchestrator.sandbox.common.command import CommandFiles
from orchestrator.sandbox.common.control_folder import ControlFolder
from orchestrator.sandbox.common.runtime import CHOWN_TO_HOST, Pipes, Runtime
from orchestrator.sandbox.common.stream import PipeStream, write_all
from orchestrator.support.aio import StopCondition, after, in_thread

_POLL = 0.05
_SHOW_EVERY = 0.25
_SHOWN = 32_000  # bytes: far more than a page shows, so that its cut splits no secret unseen
_ANSWER_WAIT = 30.0
_KILL_WAIT = 3.0
_ERRORS_KEPT = 2000  # bytes of a stream's standard error


class Shell:
    """Passes commands to a channel as files in the control folder, and reads their output there."""

    def __init__(
        self, runtime: Runtime, hooks: SandboxHooks | None = None, files: FolderAccess | None = None
    ) -> None:
        self.runtime = runtime
        self.starts = 0
        self._hooks = hooks or SandboxHooks()
        self.redactor = Redactor(spellings(runtime.config.secrets.values()))
        self._variables: dict[str, str] = {}  # for every command, and in no file or setting
        self._files = files or LocalFolder(runtime.folder)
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
        redactor = self.redactor if masked else Redactor()
        async with self._command(_exports(env) + command, stdin, limit, redactor) as files:
            await Shell.ready(self)  # another command may have taken the channel meanwhile
            channel = self._idle.pop()
            began = time.monotonic()
            answer = channel.ask("run", files.name)
            showing = asyncio.create_task(self._show(files.name)) if masked else None
            try:
                stopped = await self._watch(answer, stop or after(DEFAULT_TIMEOUT))
            finally:
                if showing:
                    showing.cancel()
                if not answer.done():
                    channel.interrupt()
                files.has_ended = await self._take_back(channel, answer)
            code = None if stopped else answer.result()
            try:
                head, cut, tail = await files.ends()
            except SandboxDown:  # without its output, its exit code would mislead
                code, head, cut, tail = None, b"", 0, b""
            if code != 0 and b"fork" in head + tail:
                channel.close()  # the next one checks that processes have not run out
            is_kept = cut and spill and await files.spill()
        ended: Literal["exited", "stopped", "lost"]
        ended = "stopped" if stopped else "lost" if code is None else "exited"
        kept = f"{self.runtime.control}/io/{files.name}.txt" if is_kept else None
        return ExecResult(ended, code, head, cut, tail, time.monotonic() - began, kept)

    async def _watch(self, answer: asyncio.Future[int | None], stop: StopCondition) -> bool:
        """Keep the output small until the command ends. True if `stop` came first."""
        stopping = asyncio.ensure_future(stop())
        either: list[asyncio.Future[Any]] = [answer, stopping]
        try:
            while not (answer.done() or stopping.done()):
                await asyncio.wait(either, timeout=_POLL, return_when=asyncio.FIRST_COMPLETED)
                self._files.trim()
        finally:
            stopping.cancel()
        return not answer.done()

    async def _take_back(self, channel: Channel, answer: asyncio.Future[int | None]) -> bool:
        """Keep the channel for the next command, if it answers soon. Returns whether it did."""
        try:
            if not answer.done():
                await asyncio.wait([answer], timeout=_KILL_WAIT)
        finally:
            if answer.done() and channel.is_open:
                self._idle.append(channel)
            else:
                channel.close()
        return channel.is_open

    async def _show(self, name: str) -> None:
        """Pass on a command's output as it grows, until cancelled."""
        size = 0
        try:
            with suppress(SandboxDown):
                while True:
                    await asyncio.sleep(_SHOW_EVERY)
                    if news := await self._files.ask(ControlFolder.latest, name, _SHOWN, size):
                        size, latest = news
                        self._hooks.on_output(name, latest)
        finally:
            if size:
                self._hooks.on_output(name, b"")

    @asynccontextmanager
    async def stream(
        self, command: str, env: Mapping[str, str] | None = None
    ) -> AsyncIterator[ByteStream]:
        script = _exports(env) + command
        async with self._command(script, b"", _ERRORS_KEPT, self.redactor) as files:
            stream = PipeStream(await self._start_channel(), files)
            following = asyncio.create_task(self._follow_errors(stream))
            try:
                await stream.write(f"stream {files.name}\n".encode())
                yield stream
            finally:
                following.cancel()
                stream.close()
                if self._idle:  # with none, the next channel to open ends it
                    channel = self._idle.pop()
                    files.has_ended = await self._take_back(channel, channel.ask("end", files.name))

    async def _follow_errors(self, stream: PipeStream) -> None:
        while True:
            await asyncio.sleep(_SHOW_EVERY)
            self._files.trim()
            await stream.read_errors()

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
        await self.chown_to_host()  # an agent in direct mode has written files since the snapshot
        await self._files.ask(ControlFolder.wipe, re.findall(r"\w+\.bg", holders.text))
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
            self._note_start(found)
        try:
            channel = Channel(await self._start_channel())
        except SandboxDiskFull:
            raise
        except SandboxDown as error:
            raise _Unresponsive(str(error)) from None
        try:
            await _insist(channel, "ping", "0")
            for name in set(await self._files.ask(ControlFolder.started)) - self._running:
                await _insist(channel, "end", name)
                self._files.tell(ControlFolder.finish, name, True)
        except BaseException:
            channel.close()
            raise
        return channel

    def _note_start(self, result: StartResult) -> None:
        self.starts += 1
        self._hooks.on_start(result)

    async def _start_channel(self) -> Pipes:
        pipes = await in_thread(self.runtime.connect)
        try:
            with suppress(OSError):  # the end of its output says that it is gone
                await write_all(pipes.sink, first_line(self._variables))
        except BaseException:
            pipes.close()
            raise
        return pipes

    @asynccontextmanager
    async def _command(
        self, script: str, stdin: bytes, limit: int, redactor: Redactor
    ) -> AsyncIterator[CommandFiles]:
        files = CommandFiles(self._files, limit, redactor)
        self._running.add(files.name)
        try:
            while True:
                await self.ready()
                self.runtime.workspace.mkdir(exist_ok=True)  # on the host, it can be deleted
                try:
                    await files.create(script, stdin, shared=bool(self.runtime.user))
                    break
                except SandboxDown:  # nothing has run yet, so `ready` may wait for it
                    Shell.close(self)
            yield files
        finally:
            self._running.remove(files.name)
            files.destroy()


class _Unresponsive(SandboxDown):
    """The sandbox runs, but no channel can be had."""


async def _insist(channel: Channel, verb: str, name: str) -> None:
    answer = channel.ask(verb, name)
    await asyncio.wait([answer], timeout=_ANSWER_WAIT)
    if not answer.done() or answer.result() != 0:
        raise _Unresponsive("The sandbox's shell does not answer. It needs a POSIX `sh`.")


def _exports(env: Mapping[str, str] | None) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in (env or {}).items())


def first_line(variables: Mapping[str, str], script: str = "") -> bytes:
    """What a channel evaluates before any request. In a quoted value, $newline is a line break."""
    words = (f"{name}={shlex.quote(value)}" for name, value in variables.items())
    line = "".join(f"export {word};" for word in words).replace("\n", "'\"$newline\"'")
    return f"{line}{script}\n".encode(errors="surrogateescape")
