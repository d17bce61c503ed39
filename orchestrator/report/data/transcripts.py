"""Each instance's conversations, as data from which the page builds what is opened."""

import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from mimetypes import guess_type
from pathlib import Path

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_call, describe_event
from orchestrator.journal.state.run import RunState
from orchestrator.messages import Call, Message, Prompt, Result, Thinking
from orchestrator.support.files import read_regular
from orchestrator.support.text import one_line, printable
from orchestrator.support.units import rough_count, rough_duration

MOST_CHARACTERS = 24_000_000  # in one page; beyond this, the longest texts lose their middles
STRETCH = 100  # entries in one fold, as in run.js
_MOST_PICTURE_BYTES = 12_000_000
_LONGEST = 64_000
_SHORTEST = 120
_ASIDES = {"delegate": "sub-agent", "review": "reviewer", "aside": "asked aside"}
_PROMPT_WORTH = 10  # prompts are few, and explain the rest, so they may be this much longer


@dataclass(slots=True)
class _Part:
    kind: str  # a class in run.css
    label: str
    text: str  # once shortened: its start and end, of equal length
    cut: int = 0

    def shorten(self, limit: int) -> None:
        half = limit * (_PROMPT_WORTH if self.kind == "prompt" else 1) // 2
        if len(self.text) > 2 * half:
            self.cut += len(self.text) - 2 * half
            self.text = self.text[:half] + self.text[-half:]

    def shown(self) -> tuple[str, str, str]:
        text = self.text
        half = len(self.text) // 2
        if self.cut:
            gap = f"\n[... {self.cut:,} characters cut; journal.jsonl has them ...]\n"
            text = text[:half] + gap + text[half:]
        return self.kind, self.label, printable(text)


@dataclass(slots=True)
class TranscriptEntry:
    """One line of a transcript, and the texts that it unfolds to."""

    seq: int
    instance: int  # 0: between instances
    label: str
    headline: str
    figures: str
    parts: list[_Part]
    aside: str  # whose thread it is in, unless that is the agent's own
    revision: int  # the seq of the last event that added to it

    def row(self) -> tuple[object, ...]:
        """As plain values that can be written as JSON."""
        parts = [part.shown() for part in self.parts]
        return self.seq, self.label, self.headline, self.figures, parts, self.aside, self.instance

    def contains(self, lowered: str) -> bool:
        texts = (self.headline, *(part.text for part in self.parts))
        return any(lowered in text.lower() for text in texts)


@dataclass(slots=True)
class Stretch:
    """Entries of one instance that are folded together."""

    entries: list[TranscriptEntry] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)  # the labels of those that are steps
    revision: int = 0  # the highest of its entries'


class Transcripts:
    """Collects each instance's conversations from events, shortened to fit one page."""

    def __init__(self, images: Path) -> None:
        self._images = images
        self.entries: list[TranscriptEntry] = []
        self.by_instance: dict[int, list[Stretch]] = defaultdict(list)  # 0: between instances
        self.revision = 0  # the highest of all entries'
        self._replies: dict[
            int | None, tuple[TranscriptEntry, Stretch]
        ] = {}  # the latest in each thread
        self._asides: dict[int | None, str] = {}  # by thread
        self.is_shortened = False
        self._limit = _LONGEST
        self._characters = 0

    def apply(self, event: e.Event, state: RunState) -> None:
        match event:
            case e.Busy() | e.InstanceStarted() | e.Noticed() | e.Event(instance=None, thread=None):
                pass
            case e.ThreadOpened():
                parts = [] if event.parent else [_Part("prompt", "system prompt", event.system)]
                parts += [part for message in event.messages for part in _parts(message)]
                why = f" ({event.why})" if event.why and event.purpose != "delegate" else ""
                model = "the stand-in" if state.created.rehearsal else event.model
                headline = f"a {event.purpose} thread opens with {model}{why}"
                if event.purpose != "work":
                    self._asides[event.thread] = _ASIDES.get(event.purpose, event.purpose)
                label = "compaction" if event.is_compaction else "prompt"
                self._add(event, state, label, headline, parts)
            case e.Signalled():
                self._add(event, state, "signal", describe_event(event, state) or "", [])
            case e.Prompted():
                parts = list(_parts(Prompt(event.text)))
                self._add(event, state, "prompt", f"{event.why}: {event.text}", parts)
            case e.Replied():
                self._add_reply(event, state)
            case e.CallAnswered() if event.thread in self._replies:
                code = "" if event.exit_code is None else f", exit code {event.exit_code}"
                part, *pictures = _parts(event.result)
                part.label += code + (f", {rough_duration(event.seconds)}" if event.seconds else "")
                self._extend(*self._replies[event.thread], event, [part, *pictures])
            case e.RequestFailed():
                parts = [_Part("failed", "error", event.error)]
                self._add(event, state, "", f"a request failed: {event.error}", parts)
            case e.DoneChecked():
                parts = [_Part("result", "output", event.output)]
                self._add(event, state, "", describe_event(event, state) or "", parts)
            case _ if line := describe_event(event, state):
                self._add(event, state, "", line, [])

    def rows(self) -> dict[int, list[tuple[object, ...]]]:
        return {
            number: [entry.row() for stretch in stretches for entry in stretch.entries]
            for number, stretches in self.by_instance.items()
        }

    def pictures(self, entries: Iterable[TranscriptEntry]) -> dict[str, str]:
        """The latest of their pictures that fit in a page, as data URLs by their files' names."""
        urls: dict[str, str] = {}
        room = _MOST_PICTURE_BYTES
        names = [part.text for entry in entries for part in entry.parts if part.kind == "image"]
        for name in dict.fromkeys(reversed(names)):
            with suppress(OSError):
                data = read_regular(self._images / Path(name).name)
                if (room := room - len(data)) < 0:
                    break
                urls[name] = f"data:{guess_type(name)[0]};base64,{b64encode(data).decode()}"
        return urls

    def _add_reply(self, event: e.Replied, state: RunState) -> None:
        reply = event.reply
        label = f"step {state.spent.steps}" if event.purpose in e.STEPS else event.purpose
        headline = "; ".join(map(describe_call, reply.calls)) or reply.text or reply.stop
        entry = self._add(event, state, label, headline, list(_parts(reply)))
        entry.figures = f"{rough_count(event.usage.context)} context · {entry.figures}"
        stretch = self.by_instance[entry.instance][-1]
        self._replies[event.thread] = entry, stretch
        if event.is_step:
            stretch.steps.append(label)

    def _add(
        self, event: e.Event, state: RunState, label: str, headline: str, parts: list[_Part]
    ) -> TranscriptEntry:
        when = rough_duration(state.spent.seconds)
        aside = self._asides.get(event.thread, "")
        instance = event.instance or 0
        entry = TranscriptEntry(
            event.seq, instance, label, one_line(headline, 160), when, [], aside, 0
        )
        stretches = self.by_instance[instance]
        if not stretches or len(stretches[-1].entries) == STRETCH:
            stretches.append(Stretch())
        stretches[-1].entries.append(entry)
        self.entries.append(entry)
        self._extend(entry, stretches[-1], event, parts)
        return entry

    def _extend(
        self, entry: TranscriptEntry, stretch: Stretch, event: e.Event, parts: list[_Part]
    ) -> None:
        entry.parts += parts
        entry.revision = stretch.revision = self.revision = event.seq
        self._characters += self._shorten(iter(parts))
        while self._characters > MOST_CHARACTERS and self._limit > _SHORTEST:
            self._limit = self._limit * 3 // 4
            self._characters = self._shorten(self._all_parts())

    def _shorten(self, parts: Iterator[_Part]) -> int:
        characters = 0
        for part in parts:
            part.shorten(self._limit)
            characters += len(part.text)
            self.is_shortened |= bool(part.cut)
        return characters

    def _all_parts(self) -> Iterator[_Part]:
        return (part for entry in self.entries for part in entry.parts)


def _parts(message: Message) -> Iterator[_Part]:
    if isinstance(message, Prompt):
        yield _Part("prompt", "supervisor", message.text)
    elif isinstance(message, Result):
        yield _Part("failed" if message.failed else "result", "result", message.text)
        for image in message.images:
            yield _Part("image", f"image, {image.width} x {image.height}", image.file)
    else:
        for block in message.blocks:
            if isinstance(block, Call):
                yield _Part("call", one_line(block.name), _arguments(block))
            elif block.text:
                kind = "thinking" if isinstance(block, Thinking) else "says"
                yield _Part(kind, kind, block.text)


def _arguments(call: Call) -> str:
    if call.name == "bash" and call.arguments.keys() == {"command"}:
        return str(call.arguments["command"])
    lines = []
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)
