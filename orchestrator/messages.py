"""The plain types that every layer shares. They are stored in journals: add fields, change none."""

from typing import Any, Literal

from msgspec import Struct

Stop = Literal[
    "end",  # the model chose to stop talking
    "calls",  # it wants its calls run
    "length",  # cut off by max_tokens
    "window",  # cut off by the context window
    "pause",  # the provider wants the turn sent back, to go on with it
    "refusal",
    "invalid",  # the provider disowned the reply
]

# Where providers put the words of their reasoning.
_THINKING_KEYS = (
    *("thinking", "reasoning_content", "reasoning", "reasoning_details"),
    *("content", "summary", "text"),
)


class Record(Struct, frozen=True, omit_defaults=True, tag_field="kind"):
    """A member of a union, told apart in JSON by its `kind`."""


class Text(Record, frozen=True, tag="text"):
    """What the model says in a reply."""

    text: str
    attached: dict[str, Any] = {}  # what the provider added for its own use


class Thinking(Record, frozen=True, tag="thinking"):
    """Reasoning in the provider's own shape, which must go back to it unchanged."""

    native: dict[str, Any]

    @property
    def text(self) -> str:
        return _readable(self.native)

    @property
    def is_signed(self) -> bool:
        """Whether Claude signed it, which binds it to all that came before it."""
        return _is_signed(self.native)


def _readable(native: object) -> str:
    if isinstance(native, dict):
        return next(filter(None, (_readable(native.get(key)) for key in _THINKING_KEYS)), "")
    if isinstance(native, list):
        return "\n".join(filter(None, map(_readable, native)))
    return native if isinstance(native, str) else ""


def _is_signed(native: object) -> bool:
    if not isinstance(native, dict):
        return isinstance(native, list) and any(map(_is_signed, native))
    if proof := {"thinking": "signature", "redacted_thinking": "data"}.get(native.get("type", "")):
        return bool(native.get(proof))
    # A router passes Claude's blocks on inside fields of its own.
    return str(native.get("format")).startswith("anthropic") or _is_signed([*native.values()])


class Call(Record, frozen=True, tag="call"):
    """A tool call. One with a `problem` is answered with that problem, and never run."""

    id: str
    name: str
    arguments: dict[str, Any]
    problem: str | None = None
    attached: dict[str, Any] = {}  # what the provider added for its own use


Block = Text | Thinking | Call


class Prompt(Record, frozen=True, tag="prompt"):
    """Words from the supervisor, in the user's role."""

    text: str


class Reply(Record, frozen=True, tag="reply"):
    """One turn of the model, and why it ended."""

    blocks: tuple[Block, ...]
    stop: Stop
    origin: str = ""  # the provider that its thinking and attachments may go back to

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(block for block in self.blocks if isinstance(block, Call))


class Image(Struct, frozen=True):
    """A picture in a result. The run's folder keeps it once, in a file named for its contents."""

    file: str
    width: int
    height: int
    size: int  # bytes

    @property
    def media_type(self) -> str:
        return "image/png" if self.file.endswith(".png") else "image/jpeg"


class Result(Record, frozen=True, tag="result"):
    """The answer to one call."""

    call: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()


Message = Prompt | Reply | Result


class Tool(Struct, frozen=True):
    """A tool as the model is told of it. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: dict[str, Any]


class Conversation(Struct, frozen=True):
    """A thread, lifted out of its run."""

    model: str
    system: str
    tools: tuple[Tool, ...]
    messages: tuple[Message, ...]
    most_tokens: int  # a bound on its size


class Usage(Struct, frozen=True, omit_defaults=True):
    """The tokens of one request. The three kinds of input do not overlap."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    thinking: int | None = None  # already inside `output`; None where the provider does not say

    @property
    def context(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def tokens(self) -> int:
        return self.context + self.output
