"""The table of wire formats. No format imports an SDK."""

from orchestrator.models.formats.anthropic import AnthropicMessages
from orchestrator.models.formats.base import WireFormat
from orchestrator.models.formats.openai_chat import OpenAIChat
from orchestrator.models.formats.openai_responses import OpenAIResponses
from orchestrator.task.sections.model import Api, ModelSpec

# The built-in agent uses the first format of its API. An external agent may use any of them.
FORMATS: dict[Api, tuple[WireFormat, ...]] = {
    "anthropic": (AnthropicMessages(),),
    "openai": (OpenAIChat(), OpenAIResponses()),
}
_BY_PATH = {format.path: format for formats in FORMATS.values() for format in formats}


def formats_of(spec: ModelSpec) -> tuple[WireFormat, ...]:
    return FORMATS[spec.effective_api]


def default_format(spec: ModelSpec) -> WireFormat:
    return formats_of(spec)[0]


def format_at(path: str) -> WireFormat:
    """`path` is that of a format, with any query."""
    return _BY_PATH[path.partition("?")[0]]
