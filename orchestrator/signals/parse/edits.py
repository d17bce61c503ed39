"""The ways that agents spell a change to a file."""

import posixpath
import re

from msgspec import Struct

from orchestrator.signals.steps import Edit

_MOST_LINES = 2000
_LONGEST_PATH = 200
_PATCHED_FILE = re.compile(r"\n\*\*\* (Add|Update|Delete) File: (.*)")


class Rewrite(Struct, frozen=True):
    """A whole file. How much it changes depends on what was there."""

    path: str
    content: int
    lines: frozenset[int]


Change = Edit | Rewrite


def _path(path: str) -> str:
    return posixpath.normpath(path[-_LONGEST_PATH:]).removeprefix("/workspace/")


def _lines(text: str) -> list[str]:
    return text.split("\n", _MOST_LINES) if text else []


def rewritten(path: str, text: str) -> Rewrite:
    text = text.rstrip("\n")
    return Rewrite(_path(path), hash(text), frozenset(map(hash, _lines(text))))


def replaced(path: str, old: str, new: str) -> Edit:
    before = set(_lines(old))
    after = set(_lines(new))
    lines = max(len(before - after), len(after - before), 1)
    return Edit(_path(path), hash(old), hash(new), lines)


def added(path: str, text: str) -> Edit:
    return Edit(_path(path), lines=len(_lines(text.rstrip("\n"))) or None)


def scripted(path: str, script: str) -> Edit:
    """By sed or the like. Each of its commands is taken to change one line."""
    return Edit(_path(path), after=hash(script), lines=1 + script.count("\n") + script.count(";s"))


def patched(patch: str) -> list[Change]:
    """The changes in the envelope that Codex's apply_patch takes."""
    changes: list[Change] = []
    _, *parts = _PATCHED_FILE.split(patch)
    for verb, path, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        lines = _lines(body)
        old = "\n".join(line[1:] for line in lines if line.startswith((" ", "-")))
        new = "\n".join(line[1:] for line in lines if line.startswith((" ", "+")))
        changes.append(replaced(path, old, new) if verb == "Update" else rewritten(path, new))
    return changes
