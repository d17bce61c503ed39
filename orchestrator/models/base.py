"""What the supervisor sends to a model's API, and the replies and errors that it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from orchestrator.errors import OrchestrateError
from orchestrator.journal.state.raw_request import RawRequest
from orchestrator.messages import Message, Reply, Tool, Usage

Ttl = Literal["5m", "1h"]  # how long a cached prompt lasts


class ReplySink(Protocol):
    """An external agent that is waiting for a reply, in the provider's own bytes."""

    began: bool

    def send(self, data: bytes) -> None: ...

    def hold(self, data: bytes) -> None:
        """Keep the reply's end back, so that it is journalled before the agent acts on it."""

    def discard(self) -> None:
        """Forget what was held back."""


@dataclass(frozen=True)
class ModelRequest:
    """A thread, and how long its next reply may be."""

    system: str
    tools: Sequence[Tool]
    messages: Sequence[Message]
    max_tokens: int
    is_step: bool = True  # rather than a request for a note, a summary or a verdict
    raw: RawRequest | None = None  # the thread as an external agent wrote it
    unsent: Sequence[Message] = ()  # and what has to be added to that
    is_rewritten: bool = False  # that agent has changed a part of the history that it had sent
    sink: ReplySink | None = None  # the agent that is waiting, unless the supervisor is asking
    images: Path = Path()  # the folder with the pictures in its results


@dataclass(frozen=True)
class Clearing:
    """Has the server clear old tool results, while our copy of the thread stays whole."""

    tokens: int
    keep: int


@dataclass
class Progress:
    """What is known of a request so far, so that one that is cut off can still be charged."""

    accepted: bool = False  # the provider began to answer, and may bill
    refused: bool = False  # it answered with an error status, or was never reached: no bill
    usage: Usage | None = None  # as last reported
    billed: float | None = None  # US dollars, where the provider reports them
    received: int = 0  # bytes of text, thinking and arguments


@dataclass(frozen=True)
class ModelLimits:
    """A model's limits in tokens; None where they are unknown."""

    context_window: int | None = None
    max_output: int | None = None


@dataclass(frozen=True)
class Refusal:
    """What a provider says of a reply that is a refusal."""

    category: str | None
    explanation: str | None


@dataclass(frozen=True)
class Completion:
    """A whole reply, and the tokens that it took."""

    reply: Reply
    usage: Usage | None  # None if the server reported none
    cost: float | None = None  # the provider's bill, where that is to be charged
    refusal: Refusal | None = None


class Model(Protocol):
    """What the meter sends requests to: a client of an API, or a stub."""

    async def limits(self) -> ModelLimits:
        """Ask the server, for free, about the model. Doubles as a check of the key and the name.

        Raises Rejected. A server that is down or cannot say gives what is known offline.
        """

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        """Make one streamed request, with no retry. The reply is always safe to send back.

        Raises Unavailable, NoCredit, Overflow or Rejected.
        """

    async def close(self) -> None: ...


class ModelError(OrchestrateError):
    """A request got no usable reply."""


Trouble = Literal["rate_limit", "outage", "timeout"]


class Unavailable(ModelError):
    """Worth trying again."""

    def __init__(self, trouble: Trouble, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.trouble = trouble
        self.retry_after = retry_after


class NoCredit(ModelError):
    """The account is out of money or over its spend limit. Waiting will not help."""


class Overflow(ModelError):
    """The conversation does not fit the model's window."""


class Rejected(ModelError):
    """A bad key, model name or parameter. Every later request would fail in the same way."""

    def __init__(self, message: str, remedy: str = "", is_about_content: bool = False) -> None:
        """`is_about_content`: it might instead be a filter, refusing this conversation alone."""
        super().__init__(f"{message} {remedy}".strip())
        self.said = message
        self.is_about_content = is_about_content


class Refused(Overflow):
    """The provider takes other conversations and not this one, so the remedy is the same."""

    def __init__(self, rejection: Rejected) -> None:
        super().__init__(rejection.said)
        self.rejection = rejection
