"""All printing goes through here, so that no agent's text can drive the user's terminal."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from orchestrator.support.text import printable


def say(text: str = "", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    with suppress(OSError):  # a closed terminal or pipe must not end a run
        stream.write(printable(text).encode(encoding, "replace").decode(encoding) + "\n")
        stream.flush()


def complain(text: str) -> None:
    say(text, sys.stderr)


def warn(text: str) -> None:
    complain(f"warning: {text}")


def end_with_reader() -> None:
    """For a command that only prints, unlike a run: exit quietly once the pipe is closed."""
    signal.signal(signal.SIGPIPE, lambda *_: os._exit(0))


def say_json(data: object) -> None:
    say(json.dumps(data, indent=2))


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
