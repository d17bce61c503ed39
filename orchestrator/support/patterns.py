"""Matches patterns such as `data/**/*.pt` one folder at a time, on the way down a tree."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

Pattern = tuple[str, ...]  # what is left of a pattern, below the folder at hand


def descend(patterns: Sequence[Pattern], name: str) -> list[Pattern]:
    """The patterns that go on below `name`. An empty one among them means that `name` matches."""
    below: list[Pattern] = []
    for pattern in patterns:
        if pattern[:1] == ("**",):
            below += [pattern, *descend([pattern[1:]], name)]
        elif not pattern or name == pattern[0] or fnmatchcase(name, pattern[0]):
            below.append(pattern[1:])
    return below


def split(patterns: Sequence[str]) -> list[Pattern]:
    return [tuple(pattern.split("/")) for pattern in patterns]


def split_exclusions(patterns: Sequence[str]) -> list[Pattern]:
    """As in .gitignore, a pattern without a slash applies at any depth."""
    return split([pattern if "/" in pattern else f"**/{pattern}" for pattern in patterns])


def descend_exclusions(patterns: Sequence[Pattern], name: str) -> list[Pattern] | None:
    """Like `descend`, but None if `name` is excluded."""
    below = descend(patterns, name)
    if () in below:
        return None
    # Whoever excludes `logs` does not mean git's.
    return [pattern for pattern in below if pattern[0] != "**"] if name == ".git" else below
