"""The `schedule` section, and the crontab lines and times of day that it is written in."""

import calendar
import re
from dataclasses import dataclass
from datetime import time
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestrator.task.sections.base import Allowance, Section
from orchestrator.task.sections.types import Flag, Scalar, Words, choice

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_LEAP_YEAR = 2000


@dataclass(frozen=True)
class _Column:
    name: str
    low: int
    high: int
    words: tuple[str, ...] = ()

    def values(self, text: str) -> set[int]:
        return {value for part in text.split(",") for value in self._range(part)}

    def _range(self, part: str) -> range:
        match = re.fullmatch(r"(?:\*|(\w+)-(\w+))(?:/([1-9][0-9]?))?", part)
        if not match:
            return range(self._number(part), self._number(part) + 1)
        first, last = map(self._number, match.group(1, 2)) if match[1] else (self.low, self.high)
        if self.words is _WEEKDAYS and first > last == 0:  # fri-sun
            last = 7
        if first > last:
            pieces = f"{first}-{self.high},{self.low}-{last}"
            raise ValueError(f"the {self.name} range {part} runs backwards; write {pieces}")
        return range(first, last + 1, int(match[3] or 1))

    def _number(self, word: str) -> int:
        if word in self.words:
            return self.low + self.words.index(word)
        if re.fullmatch(r"[0-9]{1,2}", word) and self.low <= int(word) <= self.high:
            return int(word)
        names = f" or {self.words[0]} to {self.words[-1]}" if self.words else ""
        raise ValueError(
            f"{word!r} is not a valid {self.name}; write {self.low} to {self.high}{names}, "
            "or a form like *, */2, 1-5, 1-5/2 or 1,3"
        )


_COLUMNS = (
    _Column("minute", 0, 59),
    _Column("hour", 0, 23),
    _Column("day of the month", 1, 31),
    _Column("month", 1, 12, _MONTHS),
    _Column("weekday", 0, 7, _WEEKDAYS),
)


@dataclass(frozen=True)
class Cron:
    """A parsed crontab line: the values that each of its columns allows."""

    minutes: set[int]
    hours: set[int]
    days: set[int]
    months: set[int]
    weekdays: set[str]  # by name, since libraries disagree about the numbers
    either_day: bool  # a date need match only one of `days` and `weekdays`


def parse_cron(line: str) -> Cron:
    """Read a line as crontab does. Raises ValueError."""
    texts = _NICKNAMES.get(line.lower(), line.lower()).split()
    if len(texts) != len(_COLUMNS):
        raise ValueError(
            f"{line!r} is not a cron line; write minute, hour, day, month and weekday, "
            f'as in "0 22 * * 1-5", or one of {", ".join(_NICKNAMES)}'
        )
    minutes, hours, days, months, weekdays = map(_Column.values, _COLUMNS, texts)
    either_day = not (texts[2].startswith("*") or texts[4].startswith("*"))
    if min(days) > max(calendar.monthrange(_LEAP_YEAR, month)[1] for month in months):
        raise ValueError(f"month {texts[3]} has no day {texts[2]}; choose a day that it has")
    return Cron(minutes, hours, days, months, {_WEEKDAYS[n % 7] for n in weekdays}, either_day)


def parse_time_of_day(text: str) -> time:
    """From `07:00`, `7:00` or `07:00:30`. Raises ValueError."""
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", text)
    if not match:
        raise ValueError(f"{text!r} is not a time of day; write one from 00:00 to 23:59")
    return time(int(match[1]), int(match[2]), int(match[3] or 0))


def _cron_line(text: str) -> str:
    parse_cron(text)
    return text


def _time_of_day(text: str) -> str:
    parse_time_of_day(text)
    return text


def _zone(value: object) -> object:
    # Only what a person has just written: a stored task must open where its zone is unknown.
    if not isinstance(value, Scalar):
        return value
    import difflib
    import zoneinfo

    try:
        zoneinfo.ZoneInfo(value.strip())
    except (LookupError, ValueError, OSError):
        known = sorted(zoneinfo.available_timezones())
        city = [name for name in known if f"/{name}".lower().endswith(f"/{value.lower()}")]
        near = city or difflib.get_close_matches(value[:60], known, 1, 0.8)
        advice = f"did you mean {near[0]}?" if near else "write one like Europe/Berlin or UTC"
        raise ValueError(f"this machine knows no time zone {str(value)!r}; {advice}") from None
    return value


class Schedule(Section):
    """The `schedule` section: when runs start and pause, and what each start may spend."""

    cron: Annotated[Words, AfterValidator(_cron_line)]
    """When each night's work starts, as in crontab: `"0 22 * * 1-5"`."""
    timezone: Annotated[Words, BeforeValidator(_zone)] | None = None
    """The time zone of `cron` and `until`, such as `Europe/Berlin`. Default: the machine's."""
    until: Annotated[Words, AfterValidator(_time_of_day)] | None = None
    """The time of day by which the run must have stopped, such as `"07:00"`."""
    mode: Annotated[Literal["resume", "fresh"], choice()] = "resume"
    """`resume` continues one run night after night, and `fresh` starts a new run each night."""
    origin: Annotated[Literal["source", "best"], choice()] = Field("source", alias="from")
    """With `mode: fresh`, `best` starts each night from the files of the best earlier night."""
    with_note: Flag = False
    """With `from: best`, the night also starts with that earlier night's last note."""
    budget: Allowance = Field(default_factory=Allowance)
    """What one night may spend."""

    @model_validator(mode="after")
    def _starts_somewhere(self) -> Self:
        if self.origin == "best" and self.mode != "fresh":
            raise ValueError("from: best needs mode: fresh, since a resumed run keeps its files")
        if self.with_note and self.origin != "best":
            raise ValueError("with_note needs from: best, since the note is that of the best night")
        return self
