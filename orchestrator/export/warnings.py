"""Warnings that name files."""

from collections.abc import Iterable

from orchestrator.support.text import first_few


def warning_about(what: str, paths: Iterable[bytes]) -> list[str]:
    """A warning about some paths, or none if there are none."""
    names = [path.decode(errors="replace") for path in sorted(paths)]
    return [f"{what}: {first_few(names)}."] if names else []
