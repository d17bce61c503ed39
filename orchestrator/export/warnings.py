"""Warnings that name files."""

from collections.abc import Iterable

from orchestrator.support.text import one_line

_LISTED = 8


def warning_about(what: str, paths: Iterable[bytes]) -> list[str]:
    """A warning about some paths, or none if there are none."""
    names = [one_line(path.decode(errors="replace")) for path in sorted(paths)]
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return [f"{what}: {', '.join(names[:_LISTED])}{more}."] if names else []
