"""Tells by its content what kind of transcript a file is, and diagnoses it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from orchestrator.diagnose.episodes import Diagnosis, Format, diagnose_instance
from orchestrator.diagnose.importers import atif, claude_code, pi
from orchestrator.diagnose.importers.base import HEAD, Json, read_head
from orchestrator.diagnose.run import diagnose_run
from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder

_LONGEST_LINE = 4 * HEAD  # characters
_ACCEPTED = (
    "Give a run, an ATIF trajectory (.json), a Claude Code transcript or a Pi session (.jsonl)."
)


class _Rows:
    """The objects in a file that has one on each line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.line = 0  # the one last read

    def __iter__(self) -> Iterator[Json]:
        with self._path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = iter(lambda: file.readline(_LONGEST_LINE), "")
            for self.line, text in enumerate(lines, 1):
                if len(text) == _LONGEST_LINE:
                    raise ValueError(f"it has over {_LONGEST_LINE >> 20} million characters")
                if (row := _object(text)) is not None:
                    yield row
                elif text.strip() and text.endswith("\n"):  # a last line may be under way
                    raise ValueError("it is not a JSON object")


def _object(text: str) -> Json | None:
    try:
        value = json.loads(text)  # unlike msgspec, it takes the half characters that Node writes
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def diagnose_file(path: Path) -> Diagnosis:
    """Raises InputError for a file of any other kind, or a damaged one."""
    rows = _Rows(path)
    try:
        found = _format(path)
        if found == "run":
            return diagnose_run(RunFolder(path.resolve().parent))
        if found == "atif":
            return atif.diagnose_chain(path)
        events = pi.events(rows) if found == "pi" else claude_code.events(rows)
        return Diagnosis(str(path), found, [diagnose_instance(events)])
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path}, line {rows.line}, cannot be read: {error}. Remove that line from a copy."
        ) from None
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None


def _format(path: Path) -> Format:
    """Only the file's start is read, so that a huge file of another kind is refused at once."""
    head = read_head(path)
    for row in filter(None, (_object(line[0]) for line in re.finditer(r"(?m)^[ \t]*\{.*", head))):
        if row.get("type") == "run_created":
            if path.name == RunFolder(path.parent).journal.name:
                return "run"
            raise InputError(f"{path} is a run's journal. Put it in a folder as journal.jsonl.")
        if claude_code.recognises(row):
            return "claude-code"
        if pi.recognises(row):
            return "pi"
    whole = _object(head) if head.lstrip().startswith("{") else None
    # One that is cut short is still ATIF, and its reader says what is wrong.
    if atif.recognises(whole) if whole else atif.begins_like_atif(head):
        return "atif"
    problem = "holds no transcript of a known kind" if head.strip() else "is empty"
    raise InputError(f"{path} {problem}. {_ACCEPTED}")
