"""What a task alone tells about Claude. No server is asked, so a resumed run decides the same."""

import re
from typing import Literal

from orchestrator.models.base import ModelLimits
from orchestrator.task.schema import ModelSpec

Ttl = Literal["5m", "1h"]

# From these versions on, a line is documented to have 1M tokens of context and 128K of output.
_LARGE_SINCE = {"opus": (5, 6), "sonnet": (5, 6), "fable": (5, 2), "haiku": (5, 5)}


def cache_ttl(spec: ModelSpec, long_pauses: bool) -> Ttl | None:
    """The cache lifetime to ask for. None: caching is off, or the API does it unasked."""
    if spec.dialect != "anthropic" or spec.cache == "off":
        return None
    if spec.cache == "auto":
        return "1h" if long_pauses else "5m"
    return spec.cache


def thinks_adaptively(name: str) -> bool:
    return _release(name)[1] >= (4, 6)


def known_limits(name: str) -> ModelLimits:
    """Errs low, which costs an early reset where erring high would cost an overflow."""
    line, version = _release(name)
    if line in _LARGE_SINCE and version >= _LARGE_SINCE[line]:
        return ModelLimits(1_000_000, 128_000)
    if version >= (4, 5):
        return ModelLimits(200_000, 64_000)
    return ModelLimits(200_000) if name.startswith("claude-") else ModelLimits()


def _release(name: str) -> tuple[str, tuple[int, int]]:
    """The line and the version, such as ("opus", (5, 6)). A trailing date is no minor version."""
    found = re.match(r"claude-([a-z]+)-(\d\d?)(?:[-.](\d\d?))?(?!\d)", name)
    return (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (0, 0))
