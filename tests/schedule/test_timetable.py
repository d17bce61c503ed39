"""What a schedule's keys mean."""

import time
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.schedule.timetable import Timetable, one_off
from orchestrator.task.load.loader import load_task, to_yaml
from orchestrator.task.schema import Task
from orchestrator.task.sections.schedule import Schedule

at = datetime.fromisoformat
SATURDAY = "2027-05-01T12:00Z"
NEW_YORK = "America/New_York"


def starts(cron, after=SATURDAY, count=3, zone="UTC"):
    return list(islice(Timetable(Schedule(cron=cron, timezone=zone)).starts(at(after)), count))


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 22 * * 1-5", "Mon03 Tue04 Wed05 Thu06 Fri07 Mon10"),
        ("0 22 * * 0", "Sun02 Sun09"),
        ("0 22 * * 7", "Sun02 Sun09"),
        ("0 22 * * SUN-thu", "Sun02 Mon03 Tue04 Wed05 Thu06 Sun09"),
        ("0 22 * * fri-sun", "Sat01 Sun02 Fri07"),
        ("0 22 * * */2", "Sat01 Sun02 Tue04 Thu06"),
        ("0 22 4,5 * fri", "Tue04 Wed05 Fri07 Fri14"),
        ("0 22 */2 * fri", "Fri07 Fri21"),  # crontab ANDs them if either starts with a star
        ("0 0 29 feb *", "Tue29 Sun29"),
        ("@daily", "Sun02 Mon03"),
        ("@weekly", "Sun02 Sun09"),
        ("@monthly", "Tue01 Thu01"),
    ],
)
def test_cron_means_what_crontab_means(cron, days):
    assert [f"{start:%a%d}" for start in starts(cron, count=len(days.split()))] == days.split()


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 1 * * *", "2027-11-06T12:00Z", ["11-07T01:30-04:00", "11-08T01:30-05:00"]),
        ("30 1 * * *", "2027-11-07T01:10-05:00", ["11-08T01:30-05:00"]),
        ("30 2 * * *", "2027-03-13T12:00Z", ["03-14T03:00-04:00", "03-15T02:30-04:00"]),
        ("0,30 2,3 * * *", "2027-03-13T12:00Z", ["03-14T03:00-04:00", "03-14T03:30-04:00"]),
    ],
)
def test_a_repeated_or_skipped_time_fires_once(cron, after, expected):
    found = starts(cron, after, len(expected), NEW_YORK)
    assert [start.isoformat(timespec="minutes")[5:] for start in found] == expected


@settings(max_examples=10, deadline=None)
@given(
    st.sampled_from([NEW_YORK, "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"]),
    st.integers(0, 3),
    st.integers(0, 59),
)
def test_a_daily_start_comes_once_on_every_day_of_a_year(zone, hour, minute):
    days = [start.date() for start in starts(f"{minute} {hour} * * *", count=366, zone=zone)]
    assert days == [days[0] + timedelta(days=n) for n in range(366)]


@pytest.mark.parametrize(
    ("now", "hours"), [("2027-03-14T05:00-04:00", 8), ("2027-11-07T05:00-05:00", 10)]
)
def test_until_is_a_time_on_the_wall_however_long_the_night(now, hours):
    table = Timetable(Schedule(cron="0 22 * * *", timezone=NEW_YORK, until="7:00"))
    window = table.latest(at(now))
    assert (window.until.hour, window.until - window.due) == (7, timedelta(hours=hours))


@pytest.mark.parametrize(
    ("cron", "until", "minutes"),
    [
        ("30 2 * * *", "03:00", 0),
        ("0 2 * * *", "02:30", 0),
        ("30 2 * * *", "03:20", 20),
        ("30 2 * * *", "02:00", 23 * 60),
        ("0 3 * * *", "03:00", 24 * 60),
    ],
)
def test_a_window_that_the_spring_change_skips_does_not_last_a_day(cron, until, minutes):
    table = Timetable(Schedule(cron=cron, timezone=NEW_YORK, until=until))
    window = table.latest(at("2027-03-14T05:00-04:00"))
    assert window.until - window.due == timedelta(minutes=minutes)


def test_with_no_zone_the_machine_s_own_holds_across_its_clock_change(in_berlin):
    found = starts("30 2 * * *", "2027-03-26T12:00Z", zone=None)
    assert [f"{start:%H:%M%z}" for start in found] == ["02:30+0100", "03:00+0200", "02:30+0200"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("22:00", "2027-05-01T22:00+02:00"),
        ("9:30", "2027-05-02T09:30+02:00"),
        ("2027-12-01 22:00", "2027-12-01T22:00+01:00"),
        ("2027-12-01T22:00Z", "2027-12-01T22:00Z"),
    ],
)
def test_at_names_the_next_such_time(in_berlin, text, expected):
    assert one_off(text, at(SATURDAY)) == at(expected)


@pytest.mark.parametrize("text", ["", "10pm", "25:00", "2027-13-01", "2020-01-01T22:00"])
def test_at_refuses_nonsense_and_the_past(text):
    with pytest.raises(InputError, match=r"not a time|has passed"):
        one_off(text, datetime.now(UTC))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cron": "0 22 * *"}, "is not a cron line"),
        ({"cron": "@reboot"}, "is not a cron line"),
        ({"cron": "0 24 * * *"}, "'24' is not a valid hour"),
        ({"cron": "*/0 * * * *"}, "is not a valid minute"),
        ({"cron": "0 22-2 * * *"}, "write 22-23,0-2"),
        ({"cron": "0 0 30 2 *"}, "has no day 30"),
        ({"cron": None, "until": "07:00"}, "cron: this is required"),
        ({"timezone": "berlin"}, "did you mean Europe/Berlin"),
        ({"timezone": "Europe"}, "knows no time zone"),
        ({"until": "7am"}, "not a time of day"),
        ({"from": "best"}, "needs mode: fresh"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_line_and_a_remedy(lab, keys, message):
    with pytest.raises(InputError, match=rf"task.yaml:\d+.*{message}"):
        load_task(lab.task(schedule={"cron": "@daily"} | keys))


def test_a_stored_schedule_loads_again_even_where_its_zone_is_unknown(lab):
    keys = {"cron": "*/5 * * * *", "until": "07:00", "mode": "fresh", "from": "best"}
    task = load_task(lab.task(schedule=keys | {"budget": {"time": "2h"}}))
    lab.file.write_text(to_yaml(task))
    assert load_task(lab.file) == task
    moved = task.dump() | {"schedule": keys | {"timezone": "Mars/Olympus"}}
    assert Task.model_validate(moved).schedule.timezone == "Mars/Olympus"
