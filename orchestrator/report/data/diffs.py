"""The difference between two snapshots, bounded in size and in time."""

import difflib
import heapq
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.journal.redaction import Redactor
from orchestrator.snapshots.store import Entry, Store
from orchestrator.snapshots.trees import changes

MOST_FILES = 100
MOST_LINES = 1000  # shown for one file
_ALL_LINES = 8000
_LARGEST_FILE = 500_000
_LONGEST_LINE = 400
_SECONDS = 2.0


@dataclass
class FileDiff:
    """How one file changed between two snapshots."""

    path: str
    remarks: list[str]  # such as "new" or "binary"
    added: int = 0
    removed: int = 0
    lines: list[str] = field(default_factory=list)  # of a unified diff
    lines_cut: int = 0


@dataclass(frozen=True)
class Diff:
    """The changed files that are shown, and how many changed in all."""

    files: list[FileDiff]
    changed: int  # files, shown or not

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)

    @property
    def characters(self) -> int:
        """About how much of a page it takes, with the markup around each line and file."""
        return sum(
            200 + len(file.path) + sum(30 + len(line) for line in file.lines) for file in self.files
        )


def between(
    store: Store,
    old: str,
    new: str,
    redactor: Redactor,
    most_files: int = MOST_FILES,
    all_lines: int = _ALL_LINES,
) -> Diff:
    """Raises OSError if a snapshot is gone, as when a live run has moved on from it."""
    changed = 0

    def ranked() -> Iterator[tuple[bool, int, str, int, Entry | None, Entry | None]]:
        # Edits come before additions, and shallow before deep, so that a cache hides no source.
        nonlocal changed
        for path, before, after in changes(store, old, new, skipped=b".git"):
            if "__pycache__" not in path.split("/"):
                changed += 1
                yield not (before and after), path.count("/"), path, changed, before, after

    files: list[FileDiff] = []
    room = all_lines
    deadline = time.monotonic() + _SECONDS
    for _, _, path, _, before, after in heapq.nsmallest(most_files, ranked()):
        file = FileDiff(path, _remarks(before, after))
        try:
            sides = _lines(store, before, redactor), _lines(store, after, redactor)
        except _NotText as why:
            file.remarks.append(str(why))
        else:
            _compare(file, _Matcher(*sides, deadline), min(MOST_LINES, room))
        room -= len(file.lines)
        files.append(file)
    return Diff(sorted(files, key=lambda file: not file.lines), changed)


class _NotText(Exception):
    pass


def _remarks(before: Entry | None, after: Entry | None) -> list[str]:
    if not (before and after):
        return ["new" if after else "deleted"]
    modes = f"{stat.filemode(before.mode)} to {stat.filemode(after.mode)}"
    return [modes] if before.mode != after.mode else []


def _lines(store: Store, entry: Entry | None, redactor: Redactor) -> list[str]:
    if entry is None:
        return []
    if stat.S_ISLNK(entry.mode):
        return [f"a link to {entry.ref.decode(errors='replace')}\n"]
    if not entry.is_file:
        raise _NotText("not a file")
    try:
        with store.file(entry.ref).open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except FileNotFoundError:
        raise _NotText("no longer kept") from None
    if b"\0" in data:
        raise _NotText("binary")
    if len(data) > _LARGEST_FILE:
        raise _NotText("too large to show")
    data = redactor.redact_bytes(data)  # a snapshot, unlike the journal, is stored as it was found
    return [line.decode(errors="replace") for line in data.splitlines(keepends=True)]


class _Matcher(difflib.SequenceMatcher[str]):
    """difflib can take cubic time. Past the deadline it finds no more: coarser, but still true."""

    def __init__(self, old: list[str], new: list[str], deadline: float) -> None:
        super().__init__(None, old, new)
        self.old = old
        self.new = new
        self._deadline = deadline

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        if time.monotonic() > self._deadline:
            return difflib.Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _compare(file: FileDiff, matcher: _Matcher, room: int) -> None:
    lines: list[str] = []
    for hunk in matcher.get_grouped_opcodes():
        lines.append(f"@@ line {hunk[0][3] + 1}")
        for what, old_from, old_to, new_from, new_to in hunk:
            old = matcher.old[old_from:old_to]
            new = matcher.new[new_from:new_to]
            if what == "equal":
                lines += [f" {line}" for line in old]
            else:
                lines += [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
                file.removed += len(old)
                file.added += len(new)
    file.lines = [_bounded(line.rstrip("\r\n")) for line in lines[:room]]
    file.lines_cut = len(lines) - len(file.lines)


def _bounded(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + " …"
