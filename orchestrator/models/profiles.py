"""What a model's name tells of it. No server is asked, so a resumed run decides the same."""

import re
from dataclasses import dataclass

from orchestrator.models.base import ModelLimits

# From these versions on, a line is documented to have 1M tokens of context and 128K of output.
_LARGE_SINCE = {"opus": (5, 6), "sonnet": (5, 6), "fable": (5, 2), "haiku": (5, 5)}


@dataclass(frozen=True)
class ModelProfile:
    """What is known of a model, whoever serves it and in whichever format."""

    limits: ModelLimits
    thinks_adaptively: bool
    can_clear: bool  # its server can clear old tool results
    needs_reasoning_with_calls: bool  # in a reply that is sent back, even if it is empty


def profile_of(name: str) -> ModelProfile:
    return ModelProfile(
        limits=_limits(name),
        thinks_adaptively=_release(name)[1] >= (4, 6),
        can_clear=name.startswith("claude"),
        needs_reasoning_with_calls=bool(re.search("deepseek|kimi", name, re.IGNORECASE)),
    )


def _limits(name: str) -> ModelLimits:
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
