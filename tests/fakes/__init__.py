"""A strict stand-in for the model providers, served over real HTTP on loopback."""

from tests.fakes.answers import (
    Answer,
    bash,
    call,
    calls,
    drop,
    http_error,
    raw_stream,
    refuse,
    say,
    silent_end,
    stall,
    stream_error,
    stream_rejection,
)
from tests.fakes.provider import KEY, Provider, Script
from tests.fakes.seen import Bill, Seen

__all__ = [
    "KEY",
    "Answer",
    "Bill",
    "Provider",
    "Script",
    "Seen",
    "bash",
    "call",
    "calls",
    "drop",
    "http_error",
    "raw_stream",
    "refuse",
    "say",
    "silent_end",
    "stall",
    "stream_error",
    "stream_rejection",
]
