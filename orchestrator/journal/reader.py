"""Reads a journal back, whole or as it grows."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.messages import Usage

decode = msgspec.json.Decoder(e.AnyEvent).decode

_READ_IN_FULL = 4 << 20  # bytes at a journal's end
_REPLIED = b'{"type":"replied"'
_OF_A_STEP = (b'{"type":"call_', b'{"type":"requested"', _REPLIED)


class _Header(msgspec.Struct):
    format: int


class _Bill(msgspec.Struct):
    """All that skimming reads of a reply."""

    lane: int
    purpose: e.Purpose
    usage: Usage
    cost: float | None


_decode_bill = msgspec.json.Decoder(_Bill).decode


class JournalReader:
    """Follows one journal. It never writes, so any number can run beside a supervisor."""

    def __init__(self, path: Path, skim: bool = False) -> None:
        """To `skim` is quicker on a long journal. It gives a state with all that `status` shows,
        but with no threads, and of the earlier steps only what they cost.
        """
        self.path = path
        self._skim = skim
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
        with self.path.open("rb", buffering=1 << 20) as file:
            file.seek(self.offset)
            skim_until = os.fstat(file.fileno()).st_size - _READ_IN_FULL if self._skim else 0
            for line in file:
                if not line.endswith(b"\n"):
                    return
                is_skimmed = self.offset < skim_until and line.startswith(_OF_A_STEP)
                if is_skimmed and not line.startswith(_REPLIED):
                    event = None
                else:
                    event = self._take(line, is_skimmed)
                self.offset += len(line)
                self._lines += 1
                if event:
                    yield event

    def _take(self, line: bytes, only_bill: bool) -> e.Event | None:
        try:
            if only_bill and not self.state.task.wants_answers:
                bill = _decode_bill(line)
                self.state.charge(bill.lane, bill.usage.tokens, bill.cost, bill.purpose in e.STEPS)
                return None
            if self._state is None:
                self._refuse_newer(line)
            event: e.Event = decode(line)
            if event.seq != self._lines + 1:
                raise ValueError(f"it holds event {event.seq}, so a line is missing or repeated")
            if self._state is not None:
                self._state.apply(event, with_threads=not self._skim)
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
    return JournalReader(path).read()
