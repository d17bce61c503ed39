"""Requests from a person, left for the journal's one writer."""

import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from orchestrator.journal.folder import RunFolder
from orchestrator.messages import Record
from orchestrator.support.files import read_regular, write_whole


class StopRun(Record, frozen=True, tag="stop"):
    """Asks the supervisor to stop the run."""


class ResetNow(Record, frozen=True, tag="reset"):
    """Asks the supervisor to reset an instance now."""

    instance: int


class Steer(Record, frozen=True, tag="steer"):
    """A person's message for the agent. A pinned one goes to every later instance too."""

    text: str
    pinned: bool


class Unpin(Record, frozen=True, tag="unpin"):
    """Removes the pinned rule that has this text."""

    text: str


class EditNote(Record, frozen=True, tag="edit"):
    """With the text unchanged, this only ends the wait for a review."""

    number: int
    text: str


class OpenShell(Record, frozen=True, tag="shell"):
    """Asks for nothing but a record that a person has entered the sandbox."""

    lane: int
    command: str


Instruction = StopRun | ResetNow | Steer | Unpin | EditNote | OpenShell


def put(folder: RunFolder, request: Instruction) -> str:
    """Store a request, and return its name."""
    name = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
    folder.inbox.mkdir(parents=True, exist_ok=True)
    write_whole(folder.inbox / f"{name}.json", msgspec.json.encode(request))
    return name


def left_at(name: str) -> float:
    return int(name.partition("-")[0]) / 1e9


def is_waiting(folder: RunFolder, name: str) -> bool:
    return (folder.inbox / f"{name}.json").exists()


def waiting(folder: RunFolder) -> Iterator[Instruction]:
    """The requests that no supervisor has taken yet. They are left in place."""
    for path in sorted(folder.inbox.glob("*.json")):
        with suppress(OSError, msgspec.DecodeError):
            yield msgspec.json.decode(read_regular(path), type=Instruction)


def collect(folder: RunFolder) -> Iterator[tuple[str, Instruction]]:
    """Each request in turn. One is deleted only once the caller has dealt with it."""
    for path in sorted(folder.inbox.glob("*.json")):
        with suppress(msgspec.DecodeError):  # a newer version's request stays for that version
            yield path.stem, msgspec.json.decode(path.read_bytes(), type=Instruction)
            path.unlink()
