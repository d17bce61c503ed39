"""What a script can answer with, in no format."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Piece:
    """One block of a reply. The text of a call is its arguments."""

    kind: Literal["thinking", "text", "call"]
    text: str
    name: str = ""
    id: str | None = None  # None: the provider makes one
    whole: bool = True


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str
    type: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    code: str | int | None = None


@dataclass(frozen=True)
class Turn:
    """A streamed reply. One with a fault breaks off after its pieces."""

    pieces: tuple[Piece, ...]
    stop: str
    delay: float = 0
    fault: Literal["stall", "drop", "silent_end"] | HttpError | None = None
    stop_details: dict[str, Any] | None = None


@dataclass(frozen=True)
class RawStream:
    events: tuple[dict[str, Any] | str, ...]
    content_type: str


Answer = Turn | HttpError | RawStream

_HALF_A_CALL = (Piece("call", '{"command": "echo never fini', "bash", whole=False),)


def say(text: str, thinking: str | None = None, stop: str | None = None, delay: float = 0) -> Turn:
    """`stop` is a records.Stop or a provider's own word. `delay` follows the stream's start."""
    return Turn(_lead(text, thinking), stop or "end", delay)


def refuse(category: str | None, explanation: str | None) -> Turn:
    details = {"type": "refusal", "category": category, "explanation": explanation}
    return Turn((), "refusal", stop_details=details)


def call(
    name: str,
    arguments: dict[str, Any] | str,
    *,
    text: str | None = None,
    thinking: str | None = None,
    id: str | None = None,
    stop: str = "calls",
    delay: float = 0,
) -> Turn:
    """A string of arguments is sent as it is, so it can be broken."""
    sent = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Turn((*_lead(text, thinking), Piece("call", sent, name, id)), stop, delay)


def bash(
    command: str,
    timeout: float | None = None,
    text: str | None = None,
    thinking: str | None = "A command will settle this.",
    delay: float = 0,
) -> Turn:
    arguments = {"command": command} | ({} if timeout is None else {"timeout": timeout})
    return call("bash", arguments, text=text, thinking=thinking, delay=delay)


def calls(*turns: Turn) -> Turn:
    """Several calls in one reply, which opens with the thinking and text of the first."""
    more = (piece for turn in turns[1:] for piece in turn.pieces if piece.kind == "call")
    return replace(turns[0], pieces=(*turns[0].pieces, *more))


def http_error(
    status: int,
    message: str = "Something went wrong.",
    type: str | None = None,
    headers: dict[str, str] | None = None,
    code: str | int | None = None,
) -> HttpError:
    """`type` defaults to the one that goes with the status."""
    return HttpError(status, message, type, headers or {}, code)


def stall() -> Turn:
    """Open the stream, then say nothing until the client leaves or the provider closes."""
    return Turn((), "end", fault="stall")


def drop() -> Turn:
    """Send half a call, then cut the connection."""
    return Turn(_HALF_A_CALL, "calls", fault="drop")


def silent_end() -> Turn:
    """Send half a call, then end the response as if all were well."""
    return Turn(_HALF_A_CALL, "calls", fault="silent_end")


def stream_error(type: str = "overloaded_error", message: str = "The stream failed.") -> Turn:
    """Send half a call, then an error inside the 200 response."""
    return Turn(_HALF_A_CALL, "calls", fault=HttpError(200, message, type))


def stream_rejection(code: str, message: str = "This request is not allowed.") -> Turn:
    """Open the stream, then turn the request down."""
    return Turn((), "end", fault=HttpError(200, message, code, code=code))


def raw_stream(*events: dict[str, Any] | str, content_type: str = "text/event-stream") -> RawStream:
    """Play one server's oddity, unbilled. A dict is framed as an event; a string goes verbatim."""
    return RawStream(events, content_type)


def _lead(text: str | None, thinking: str | None) -> tuple[Piece, ...]:
    pieces = () if thinking is None else (Piece("thinking", thinking),)
    return pieces if text is None else (*pieces, Piece("text", text))
