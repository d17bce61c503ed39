"""Collects what is wrong with a task, so that one attempt reports all of it."""

import re
from collections.abc import Iterable

from orchestrator.errors import InputError
from orchestrator.task.yaml.limits import MAX_PROBLEMS

KeyPath = tuple[str | int, ...]

HOW_TO_QUOTE = "put the whole value in 'single quotes', or on its own lines under a |"


def dotted(path: KeyPath) -> str:
    """`score.command`, or `rules item 2`."""
    parts = (f" item {part + 1}" if isinstance(part, int) else f".{part}" for part in path)
    return "".join(parts).removeprefix(".")


def either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def split_label(label: str) -> tuple[str, int]:
    """The file or flag that a ValueOrigin's label names, and its line or 0."""
    match = re.fullmatch(r"(.*):(\d+)", label)
    return (match[1], int(match[2])) if match else (label, 0)


def problem(label: str, path: KeyPath, message: str) -> str:
    key = "" if label == f"--set {dotted(path)}" else _shortened(dotted(path), 100)
    line = ": ".join(part for part in (label, key, _shortened(message, 600)) if part)
    # Keys and paths are the user's text, and may hold anything that a terminal would act on.
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def refusal(label: str, path: KeyPath, message: str) -> InputError:
    """For a problem after which nothing more can be read."""
    return InputError(problem(label, path, message))


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}...{text[-length // 2 :]}"


class Problems:
    """Collects what is wrong with a task, to be raised as one error."""

    def __init__(self) -> None:
        self._labels: dict[str, str] = {}  # by the problem's text, which drops repeats
        self._explained: set[KeyPath] = set()

    def add(self, label: str, path: KeyPath, message: str, *, about: KeyPath = ()) -> None:
        """`about` is the key that was probably meant, where that is not `path`."""
        if len(self._labels) == MAX_PROBLEMS:
            raise InputError(self._listing(f"The task's first {MAX_PROBLEMS} problems:"))
        self._labels[problem(label, path, message)] = label
        self._explained.add(about or path)

    def explain(self, path: KeyPath) -> bool:
        """Whether a complaint about `path` would only be an echo of one already made."""
        return any(
            known and known[: len(path)] == path[: len(known)]
            for known in self._explained
            if len(known) <= len(path) + 1
        )

    def raise_if_any(self) -> None:
        if len(self._labels) > 1:
            raise InputError(self._listing(f"The task has {len(self._labels)} problems:"))
        if self._labels:
            raise InputError(*self._labels)

    def _listing(self, heading: str) -> str:
        lines = sorted(self._labels, key=lambda line: split_label(self._labels[line]))
        return "\n  ".join([heading, *lines])
