"""Reads a journal back, whole or as it grows."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.state import RunState

decode = msgspec.json.Decoder(e.AnyEvent).decode


class _Header(msgspec.Struct):
    format: int


class Reader:
    """Follows one journal. It never writes, so any number can run beside a supervisor."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0  # the end of the last whole line
        self._lines = 0
        self._state: RunState | None = None

    def read(self) -> RunState:
        """The state after every whole line so far. Raises InputError for a damaged journal."""
        for _ in self.events():
            pass
        return self.state

    @property
    def state(self) -> RunState:
        """The state after the last event that was read."""
        if self._state is None:
            raise InputError(f"{self.path} is empty. Delete that run's folder and start it again.")
        return self._state

    def events(self) -> Iterator[e.Event]:
        """The events written since the last call. A last line with no end is torn, or under way."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                event = self._take(line)
                self.offset += len(line)
                self._lines += 1
                yield event

    def _take(self, line: bytes) -> e.Event:
        try:
            if self._state is None:
                self._refuse_newer(line)
            event: e.Event = decode(line)
            if event.seq != self._lines + 1:
                raise ValueError(f"it holds event {event.seq}, so a line is missing or repeated")
            if self._state is not None:
                self._state.apply(event)
            elif isinstance(event, e.RunCreated):
                self._state = RunState(event)
        except (ValueError, LookupError, AssertionError) as error:
            raise self._damaged(error) from None
        return event

    def _refuse_newer(self, line: bytes) -> None:
        written = msgspec.json.decode(line, type=_Header).format
        if written > e.FORMAT:
            raise InputError(
                f"{self.path} has format {written}, and this version reads up to {e.FORMAT}. "
                "It was written by a newer orchestrate: upgrade to open it."
            )

    def _damaged(self, error: Exception) -> InputError:
        where = f"{self.path}, line {self._lines + 1}"
        if re.search(r"Invalid (enum )?value|extra_forbidden", str(error)):
            return InputError(
                f"{where}, has something that this version does not know ({error}). "
                "If a newer orchestrate wrote it, upgrade; otherwise restore it from a backup."
            )
        return InputError(
            f"{where}, is damaged ({error}). Nothing was changed. Restore it from a backup, or "
            "keep a copy and cut it off before that line; what followed is then forgotten."
        )


def replay(path: Path) -> RunState:
    return Reader(path).read()
