"""What the readers of other tools' transcripts share. Each turns its format into our events."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from orchestrator.journal import events as e
from orchestrator.messages import Block, Reply, Result, Usage

Json = dict[str, Any]

HEAD = 16 << 20  # characters by which a file's kind is told; a first message can hold an image


def read_head(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(HEAD)


class Part(Struct):
    """A block of content. Fields that only one format has are in its own subclass."""

    type: str = ""
    text: str | None = None


def text_of(content: str | Sequence[Part] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text for part in content or () if part.text)


def replied(blocks: Sequence[Block], usage: Usage) -> e.Replied:
    stopped = Reply((*blocks,), "end")
    reply = Reply(stopped.blocks, "calls") if stopped.calls else stopped
    return e.Replied("work", usage, None, False, reply)


def answered(call: str, text: str, failed: bool) -> e.CallAnswered:
    return e.CallAnswered(Result(call, text, failed))


class PromptTracker:
    """Tells a person's messages from the task, which is first, and nudges, which repeat."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def add_prompt(self, text: str) -> Iterator[e.Event]:
        yield e.Prompted("agent", text)  # it may be the output of a command in the last reply
        if self._seen and hash(text) not in self._seen:
            yield e.Steered(text, pinned=False, request="")
        self._seen.add(hash(text))
