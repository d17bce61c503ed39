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
from orchestrator.task.schedule import Cron, Schedule, parse_cron, parse_time_of_day

LATEST_START = timedelta(hours=1)  # after the due time, where there is no `until`
# The last is longer than any window. The shorter ones spare a frequent schedule the long search.
_LOOKS_BACK = (timedelta(minutes=2), timedelta(hours=2), timedelta(days=2))


@dataclass(frozen=True)
class Window:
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
        wall = after.astimezone(self._zone).replace(tzinfo=UTC, fold=0)
        while wall := self._wall_times.get_next_fire_time(None, wall + timedelta(microseconds=1)):
            if (start := _moment(wall, self._zone)) > after:
                yield (after := start)

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        return next(self.starts(previous or now), None)

    def window(self, due: datetime) -> Window:
        return Window(due, _next_time(self._until, due, self._zone) if self._until else None)

    def latest(self, now: datetime) -> Window | None:
        """The window that opened last, unless that was days ago."""
        for span in _LOOKS_BACK:
            if past := list(takewhile(lambda start: start <= now, self.starts(now - span))):
                return self.window(past[-1])
        return None


def one_off(text: str, now: datetime) -> datetime:
    """The time that `--at` names. Raises InputError."""
    try:
        if "-" not in text[:5]:
            return _next_time(parse_time_of_day(text.strip()), now, None)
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


def _moment(wall: datetime, zone: tzinfo | None) -> datetime:
    """When a clock in the zone, or this machine's, first shows this time or jumps over it."""
    wall = wall.replace(tzinfo=zone)
    while (shown := wall.astimezone(UTC).astimezone(zone)).time() != wall.time():
        wall = wall.replace(second=0) + timedelta(minutes=1)
    # A fixed offset, because Python compares two times of one zone by the wall.
    return shown.astimezone(timezone(shown.utcoffset() or timedelta()))


def _next_time(of_day: time, after: datetime, zone: tzinfo | None) -> datetime:
    wall = datetime.combine(after.astimezone(zone).date(), of_day)
    today = _moment(wall, zone)
    return today if today > after else _moment(wall + timedelta(days=1), zone)
