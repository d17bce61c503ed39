"""One lesson: what it says, where it came from, and whether a run may read it."""

import hashlib
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from orchestrator.support.units import parse_duration
from orchestrator.task.sections.base import Section
from orchestrator.task.sections.types import Words, choice, listed

EVERY_TASK = "all"
LIFETIME = timedelta(days=90)
_DEAD_END = dict.fromkeys(["dead-end", "dead_end", "deadend"], "dead end")

LessonKind = Annotated[Literal["fact", "method", "dead end", "hypothesis"], choice(**_DEAD_END)]
LessonState = Annotated[Literal["candidate", "approved", "retired"], choice(rejected="retired")]


def today() -> date:
    return datetime.now().astimezone().date()


def parse_expiry(text: str) -> date | None:
    """From `2027-03-01`, `30d` or `never`. Raises ValueError."""
    with suppress(ValueError):
        return _day(text)
    try:
        expires = today() + timedelta(seconds=parse_duration(text))
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is no expiry; write 2027-03-01, 30d or never") from None
    if expires == today() and re.fullmatch(r"\s*\d+\s*[mM]\s*", text):
        raise ValueError(f"{text!r} means minutes, not months; write the days, as in 180d")
    return expires


def _day(value: object) -> date | None:
    text = str(value).strip()
    if value is None or text.lower() == "never":
        return None
    if found := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]\d\d?:.*)?", text):
        with suppress(ValueError):
            return date(*map(int, found.groups()))
    raise ValueError(f"{text!r} is not a date; write the year first, as in 2027-03-01, or never")


def _identifier(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", text):
        raise ValueError(f"{text!r} is not an id; use up to 64 letters, digits, dots and dashes")
    return text


def _items(value: object) -> object:
    return [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _scope(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError(f"this is empty; name a task, or write {EVERY_TASK}")
    return (EVERY_TASK,) if {EVERY_TASK, "*"} & set(map(str.lower, names)) else names


Day = Annotated[date | None, BeforeValidator(_day)]


class LessonTrial(Section):
    """The verdict of one comparison of runs with and without a lesson."""

    comparison: Words
    date: Day = None
    verdict: Annotated[Literal["won", "lost", "undecided"], choice()]
    summary: str = ""


class Lesson(Section):
    """A lesson's front matter and its text. The text may be an agent's, so treat it as such."""

    id: Annotated[Words, AfterValidator(_identifier)]
    kind: LessonKind = "fact"
    state: LessonState = "candidate"
    scope: Annotated[tuple[Words, ...], BeforeValidator(_items), AfterValidator(_scope)] = (
        EVERY_TASK,
    )
    source: Words = "written by hand"
    evidence: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    verified: Day = None
    expires: Day = None
    reason: Words | None = None  # why it was retired
    trials: tuple[LessonTrial, ...] = ()
    text: Words

    @property
    def is_expired(self) -> bool:
        return self.expires is not None and self.expires <= today()

    @property
    def is_read(self) -> bool:
        """Whether runs in its scope are told of it."""
        return self.state == "approved" and not self.is_expired

    @property
    def awaits_review(self) -> bool:
        return self.state == "candidate" and not self.is_expired

    def applies_to(self, task: str) -> bool:
        """A scope lists the names of tasks, and patterns such as `train-*`."""
        name = task.casefold()
        patterns = [pattern.casefold() for pattern in self.scope]
        return any(each in (EVERY_TASK, name) or fnmatchcase(name, each) for each in patterns)

    def as_data(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.model_dump(mode="json") | {"expired": self.is_expired}


def new_candidate(text: str, salt: str = "", /, **fields: object) -> Lesson:
    """Its id is its first words and a hash of `salt` and its text. Raises ValidationError."""
    words = [word[:12] for word in re.findall(r"[a-z0-9]{3,}", text.lower()) if word != "the"]
    digest = hashlib.sha256((salt + text).encode(errors="replace")).hexdigest()
    usual = {"verified": today(), "expires": today() + LIFETIME}
    return Lesson.model_validate(
        usual | fields | {"id": "-".join([*words[:3], digest[:6]]), "text": text}
    )
