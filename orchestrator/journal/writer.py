"""The one writer of a run's journal."""

import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from datetime import UTC, datetime
from typing import Self, TypeVar

import msgspec

from orchestrator.journal import events as e
from orchestrator.journal.clock import WorkClock
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader, decode
from orchestrator.journal.redaction import Redactor, secret_values, secrets_of
from orchestrator.journal.state.run import RunState
from orchestrator.journal.state.thread import Thread
from orchestrator.support.failpoints import crash_point
from orchestrator.task.schema import Task

E = TypeVar("E", bound=e.Event)
Listener = Callable[[e.Event, RunState], None]


def first_lines(created: e.RunCreated, *more: e.Event) -> bytes:
    for seq, event in enumerate((created, *more), 1):
        event.seq = seq
        event.time = datetime.now(UTC)
    return b"".join(msgspec.json.encode(event) + b"\n" for event in (created, *more))


class Journal:
    """Appends events and keeps `state` equal to what a replay would give.

    Raises Occupied if another process is writing, and InputError if the journal is damaged.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.listeners: list[Listener] = []
        self.job_freezers: dict[int, Callable[[], AbstractAsyncContextManager[None]]] = {}
        self.opened_at = time.time()
        self._lock = folder.lock()
        try:
            reader = JournalReader(folder.journal)
            self.state = reader.read()
            self.read_secrets(self.state.task)
            self._file = os.open(folder.journal, os.O_WRONLY | os.O_APPEND)
        except BaseException:
            os.close(self._lock)
            raise
        self._size = reader.offset
        os.ftruncate(self._file, self._size)  # nothing ever depended on a torn line
        self._clocks: dict[int, WorkClock] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        os.close(self._file)
        os.close(self._lock)

    def clock(self, lane: int = 1) -> WorkClock:
        if lane not in self._clocks:
            self._clocks[lane] = WorkClock(self.state.lanes[lane].spent.seconds)
        return self._clocks[lane]

    def read_secrets(self, task: Task) -> None:
        """Both at one time, so that no sandbox is given a value that would not be redacted."""
        task = self.state.with_former_secrets(task)
        self.secret_values = secret_values(task)
        self.secrets = secrets_of(task)

    @asynccontextmanager
    async def off_the_clock(self, lane: int) -> AsyncIterator[None]:
        """Pause a lane's clock, and freeze its jobs if the run is on equal terms."""
        with self.clock(lane).paused():
            async with self.job_freezers.get(lane, nullcontext)():
                yield

    def redact(self, text: str) -> str:
        return Redactor(self.secrets).redact(text)

    def append(self, event: E) -> E:
        """Write an event, and return it as stored: stamped, and with any key redacted."""
        line = self._encode(event)
        stored = decode(line)
        assert isinstance(stored, type(event))
        name = str(event.__struct_config__.tag)
        crash_point(f"before:{name}")
        self._write(line, event.durable)
        crash_point(f"after:{name}")
        self.state.apply(stored)
        for listener in self.listeners:
            listener(stored, self.state)
        return stored

    def open_thread(self, opened: e.ThreadOpened, lane: int) -> Thread:
        opened.lane = lane
        opened.thread = self.state.threads_opened + 1
        self.append(opened)
        return self.state.threads[opened.thread]

    def _encode(self, event: e.Event) -> bytes:
        instance = self.state.lanes[event.lane].instance
        event.seq = self.state.latest.seq + 1
        event.time = datetime.now(UTC)
        event.clock = round(self.clock(event.lane).read(), 3)
        if isinstance(event, e.InstanceStarted):
            event.instance = len(self.state.instances) + 1
        elif instance and not (isinstance(event, e.Scored) and event.rescores):
            event.instance = instance.number
        return Redactor(self.secrets).redact_json(msgspec.json.encode(event)) + b"\n"

    def _write(self, line: bytes, durable: bool) -> None:
        try:
            written = 0
            while written < len(line):
                written += os.write(self._file, line[written:])
            if durable:
                os.fsync(self._file)
        except OSError:
            os.ftruncate(self._file, self._size)  # a full disk must not leave half a line
            raise
        self._size += len(line)
