"""When a schedule's windows open and close. Nothing here reads a clock."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from itertools import takewhile
from zoneinfo import ZoneInfo

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

from orchestrator.errors import InputError
from orchestrator.task.sections.schedule import Cron, Schedule, parse_cron, parse_time_of_day

LATEST_START = timedelta(hours=1)  # after the due time, where there is no `until`
# The last is longer than any window. The shorter ones spare a frequent schedule the long search.
_LOOKS_BACK = (timedelta(minutes=2), timedelta(hours=2), timedelta(days=2))
_INSTANT = timedelta(microseconds=1)
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Window:
    """The time from a scheduled start until its run must pause."""

    due: datetime
    until: datetime | None

    def has_closed(self, now: datetime) -> bool:
        return self.until is not None and now >= self.until

    def is_missed(self, now: datetime) -> bool:
        """Whether it is too late to begin."""
        return now >= (self.until or self.due + LATEST_START)


class Timetable(BaseTrigger):  # type: ignore[misc]  # APScheduler has no types
    """A trigger that fires once for each matching time on the wall, whatever the clocks do."""

    def __init__(self, schedule: Schedule) -> None:
        self._zone = ZoneInfo(schedule.timezone) if schedule.timezone else None
        self._until = parse_time_of_day(schedule.until) if schedule.until else None
        self._wall_times = _wall_trigger(parse_cron(schedule.cron))

    def starts(self, after: datetime) -> Iterator[datetime]:
        wall: datetime | None = _wall(after, self._zone)
        while wall and (wall := self._wall_time_after(wall)):
            if (start := _moment(wall, self._zone)) > after:
                yield (after := start)

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        return next(self.starts(previous or now), None)

    def window(self, due: datetime) -> Window:
        if self._until is None:
            return Window(due, None)
        # From the time as written: 02:30 to 03:00, moved to 03:00 by a clock change, is not a day.
        shown = _wall(due, self._zone)
        written = self._wall_time_after(_wall(due - _INSTANT, self._zone))
        opens = min(written or shown, shown)
        closes = datetime.combine(opens.date(), self._until, UTC)
        return Window(due, _moment(closes if closes > opens else closes + _DAY, self._zone))

    def latest(self, now: datetime) -> Window | None:
        """The window that opened last, unless that was days ago."""
        for span in _LOOKS_BACK:
            if past := list(takewhile(lambda start: start <= now, self.starts(now - span))):
                return self.window(past[-1])
        return None

    def _wall_time_after(self, wall: datetime) -> datetime | None:
        found: datetime | None = self._wall_times.get_next_fire_time(None, wall + _INSTANT)
        return found


def one_off(text: str, now: datetime) -> datetime:
    """The time that `--at` names. Raises InputError."""
    try:
        if "-" not in text[:5]:
            return _next_time(parse_time_of_day(text.strip()), now)
        named = datetime.fromisoformat(text.strip())
        start = named if named.tzinfo else _moment(named, None)
    except (ValueError, OverflowError):
        raise InputError(
            f"--at: {text!r} is not a time. Write 22:00, or 2031-03-01T22:00 for a later day."
        ) from None
    if start <= now:
        raise InputError(f"--at: {text} has passed. Name a later time, or leave it out.")
    return start


def _wall_trigger(cron: Cron) -> BaseTrigger:
    """Works in UTC as a stand-in for a wall clock, where no hour is skipped or repeated."""

    def trigger(**days: Iterable[object]) -> CronTrigger:
        fields = {"minute": cron.minutes, "hour": cron.hours, "month": cron.months, **days}
        lists = {name: ",".join(map(str, values)) for name, values in fields.items()}
        return CronTrigger(timezone=UTC, **lists)

    if cron.either_day:
        return OrTrigger([trigger(day=cron.days), trigger(day_of_week=cron.weekdays)])
    return trigger(day=cron.days, day_of_week=cron.weekdays)


def _wall(moment: datetime, zone: tzinfo | None) -> datetime:
    """What a clock in the zone shows, labelled UTC as `_wall_trigger` wants it."""
    return moment.astimezone(zone).replace(tzinfo=UTC, fold=0)


def _moment(wall: datetime, zone: tzinfo | None) -> datetime:
    """When a clock in the zone, or this machine's, first shows this time or jumps over it."""
    wall = wall.replace(tzinfo=zone)
    while (shown := wall.astimezone(UTC).astimezone(zone)).time() != wall.time():
        wall = wall.replace(second=0) + timedelta(minutes=1)
    # A fixed offset, because Python compares two times of one zone by the wall.
    return shown.astimezone(timezone(shown.utcoffset() or timedelta()))


def _next_time(of_day: time, after: datetime) -> datetime:
    wall = datetime.combine(after.astimezone().date(), of_day)
    today = _moment(wall, None)
    return today if today > after else _moment(wall + _DAY, None)
