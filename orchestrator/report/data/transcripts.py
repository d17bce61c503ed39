"""Each instance's conversations, as data from which the page builds what is opened."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from mimetypes import guess_type
from pathlib import Path

from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.report.data.transcript_items import transcript_item, whose_thread
from orchestrator.support.files import read_regular
from orchestrator.support.text import one_line, printable
from orchestrator.support.units import rough_count, rough_duration

MOST_CHARACTERS = 24_000_000  # in one page; beyond this, the longest texts lose their middles
STRETCH = 100  # entries in one fold, as in run.js
_MOST_PICTURE_BYTES = 12_000_000
_LONGEST = 64_000
_SHORTEST = 120
_LEFT_OUT = (e.Busy, e.InstanceStarted, e.Noticed)  # the page, or a prompt, already says these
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
        self._replies: dict[int | None, tuple[TranscriptEntry, Stretch]] = {}  # latest, by thread
        self._asides: dict[int | None, str] = {}  # by thread
        self.is_shortened = False
        self._limit = _LONGEST
        self._characters = 0

    def apply(self, event: e.Event, state: RunState) -> None:
        if isinstance(event, _LEFT_OUT) or not (event.instance or event.thread):
            return
        if isinstance(event, e.ThreadOpened):
            self._asides[event.thread] = whose_thread(event)
        if not (item := transcript_item(event, state)):
            return
        parts = [_Part(*text) for text in item.texts]
        if isinstance(event, e.Replied):
            self._add_reply(event, state, item.label, item.headline, parts)
        elif not isinstance(event, e.CallAnswered):
            self._add(event, state, item.label, item.headline, parts)
        elif event.thread in self._replies:
            self._extend(*self._replies[event.thread], event, parts)

    def rows_of(self, instance: int) -> list[tuple[object, ...]]:
        return [entry.row() for stretch in self.by_instance[instance] for entry in stretch.entries]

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

    def _add_reply(
        self, event: e.Replied, state: RunState, label: str, headline: str, parts: list[_Part]
    ) -> None:
        entry = self._add(event, state, label, headline, parts)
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
