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


class Record(Struct, frozen=True, omit_defaults=True, tag_field="kind"):
    """A member of a union, told apart in JSON by its `kind`."""


class Text(Record, frozen=True, tag="text"):
    """What the model says in a reply."""

    text: str


class Thinking(Record, frozen=True, tag="thinking"):
    """Reasoning in the provider's own shape, which must go back to it unchanged."""

    native: dict[str, Any]

    @property
    def text(self) -> str:
        keys = ("thinking", "reasoning_content", "reasoning")
        return next((str(self.native[key]) for key in keys if self.native.get(key)), "")

    @property
    def is_signed(self) -> bool:
        """As on Anthropic's API, which takes no other thinking back."""
        kind = self.native.get("type", "")
        proof = {"thinking": "signature", "redacted_thinking": "data"}.get(kind)
        return proof is not None and bool(self.native.get(proof))


class Call(Record, frozen=True, tag="call"):
    """A tool call. One with a `problem` is answered with that problem, and never run."""

    id: str
    name: str
    arguments: dict[str, Any]
    problem: str | None = None


Block = Text | Thinking | Call


class Prompt(Record, frozen=True, tag="prompt"):
    """Words from the supervisor, in the user's role."""

    text: str


class Reply(Record, frozen=True, tag="reply"):
    """One turn of the model, and why it ended."""

    blocks: tuple[Block, ...]
    stop: Stop

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(block for block in self.blocks if isinstance(block, Call))


class Result(Record, frozen=True, tag="result"):
    """The answer to one call."""

    call: str
    text: str
    failed: bool = False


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
