"""What a model's name tells of it. No server is asked, so a resumed run decides the same."""

import re
from dataclasses import dataclass

from orchestrator.models.base import ModelLimits

# From these versions on, a line is documented to have 1M tokens of context and 128K of output.
_LARGE_SINCE = {"opus": (5, 6), "sonnet": (5, 6), "fable": (5, 2), "haiku": (5, 5)}
# From these on, a line refuses a budget for its thinking. Other lines do from version 5 on.
_ONLY_ADAPTIVE_SINCE = {"opus": (4, 7)}
# Some of their servers drop a picture without a word, and the model then makes one up.
_TEXT_ONLY = (
    r"deepseek-(chat|reasoner|r1|v3)|glm-4\.[5-7](?!v)|gpt-oss|gpt-3\.5|o[13]-mini|codestral"
)


@dataclass(frozen=True)
class ModelProfile:
    """What is known of a model, whoever serves it and in whichever format."""

    limits: ModelLimits
    is_claude: bool
    thinks_adaptively: bool
    refuses_thinking_budget: bool
    can_clear: bool  # its server can clear old tool results
    needs_reasoning_with_calls: bool  # in a reply that is sent back, even if it is empty
    needs_signed_calls: bool  # a reply's first call must come back with a signature
    needs_reply_after_results: bool  # a user's message may not follow a tool's
    refuses_max_tokens: bool  # in chat completions, where the limit has a newer name
    never_reasons: bool
    can_see: bool  # or may be able to


def profile_of(name: str) -> ModelProfile:
    claude = claude_name(name)
    line, version = _release(claude or "")

    def matches(pattern: str) -> bool:
        return bool(re.search(pattern, name, re.IGNORECASE))

    return ModelProfile(
        limits=_limits(claude) if claude else _other_limits(name),
        is_claude=bool(claude),
        thinks_adaptively=version >= (4, 6),
        refuses_thinking_budget=version >= _ONLY_ADAPTIVE_SINCE.get(line, (5, 0)),
        can_clear=name.startswith("claude"),
        needs_reasoning_with_calls=matches("deepseek|kimi"),
        needs_signed_calls=matches(r"gemini-(?![12]\.)"),
        needs_reply_after_results=matches("(mi|magi|dev|code|mini)stral"),
        refuses_max_tokens=matches(r"^(gpt-([5-9]|[1-2]\d)|o\d)"),
        never_reasons=matches(r"gpt-[34]|chatgpt|gpt.*-chat"),
        can_see=not matches(_TEXT_ONLY),
    )


def claude_name(name: str) -> str | None:
    """Anthropic's own id, from a cloud's or a router's such as `anthropic/claude-sonnet-4.6`."""
    found = re.search(r"(?:^|[/.])(claude-[a-z0-9.-]+?)(?:-v\d+)?(?:[@:].*)?$", name)
    return found[1].replace(".", "-") if found else name if name.startswith("claude-") else None


def _limits(name: str) -> ModelLimits:
    """Errs low, which costs an early reset where erring high would cost an overflow."""
    line, version = _release(name)
    if line in _LARGE_SINCE and version >= _LARGE_SINCE[line]:
        return ModelLimits(1_000_000, 128_000)
    if version >= (4, 5):
        return ModelLimits(200_000, 64_000)
    return ModelLimits(200_000)


def _other_limits(name: str) -> ModelLimits:
    """genai-prices gives GPT's chat variants the window of their larger siblings."""
    return ModelLimits(128_000, 16_384) if re.match(r"gpt-5.*-chat", name) else ModelLimits()


def _release(name: str) -> tuple[str, tuple[int, int]]:
    """The line and the version, such as ("opus", (5, 6)). A trailing date is no minor version."""
    found = re.match(r"claude-([a-z]+)-(\d\d?)(?:-(\d\d?))?(?!\d)", name)
    return (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (0, 0))
