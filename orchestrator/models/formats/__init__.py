"""The table of wire formats. No format imports an SDK."""

from orchestrator.models.endpoint import route_of
from orchestrator.models.formats.anthropic import AnthropicMessages
from orchestrator.models.formats.base import WireFormat
from orchestrator.models.formats.openai_chat import OpenAIChat
from orchestrator.models.formats.openai_responses import OpenAIResponses
from orchestrator.task.sections.model import Api, ModelSpec

_MESSAGES = AnthropicMessages()
FORMATS: dict[Api, WireFormat] = {
    "anthropic": _MESSAGES,
    "openai": OpenAIChat(),
    "responses": OpenAIResponses(),
    "bedrock": _MESSAGES,
    "vertex": _MESSAGES,
}
_BY_PATH = {format.path: format for format in FORMATS.values()}


def formats_of(spec: ModelSpec) -> list[WireFormat]:
    """Those that an external agent may use with this model."""
    return [format for format in _BY_PATH.values() if format.family == spec.api_family]


def default_format(spec: ModelSpec) -> WireFormat:
    """The one that the built-in agent uses. Raises InputError."""
    return FORMATS[route_of(spec).spec.effective_api]


def format_at(path: str) -> WireFormat:
    """`path` is that of a format, with any query."""
    return _BY_PATH[path.partition("?")[0]]
