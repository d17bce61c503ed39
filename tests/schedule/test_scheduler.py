"""When the scheduler starts a task, and when it does not."""

import asyncio

import pytest

from orchestrator.journal import events as e
from orchestrator.schedule.ledger import Ledger, LedgerEntry
from tests.fakes import bash, http_error
from tests.harness import in_turn, working
from tests.schedule.rig import ONE_STEP, march, until

FRESH = {"mode": "fresh"}


def held_until_go(lab):
    return bash(f"until [ -e {lab.root}/go ]; do sleep 0.05; done")


async def test_a_double_firing_a_second_scheduler_and_a_restart_start_nothing_twice(lab, nights):
    lab.serve()
    file = nights.task(schedule=FRESH, **ONE_STEP)
    first, second = nights.scheduler(file), nights.scheduler(file)
    await nights.at(1, "21:59:59", first, second)
    assert not nights.runs
    await nights.at(1, "22:00", first, first, second)
    await nights.at(1, "22:00", first, second)
    await nights.at(2, "03:00", nights.scheduler(file))
    assert list(nights.runs) == ["run-20910301-2200"]
    assert len(lab.provider.requests) == 1
    assert not nights.said("did not start")


@pytest.mark.parametrize(
    ("closes", "late", "too_late"), [("07:00", "06:00", "07:00"), (None, "00:59", "01:00")]
)
async def test_waking_inside_the_window_starts_late_and_after_it_does_not(
    lab, nights, closes, late, too_late
):
    lab.serve()
    file = nights.task(schedule=FRESH | {"cron": "@daily", "until": closes}, **ONE_STEP)
    scheduler = nights.scheduler(file)
    await nights.at(2, too_late, scheduler)
    await nights.at(2, "12:00", scheduler)
    assert not nights.runs
    assert len(nights.said("2091-03-02 00:00+00:00 was skipped")) == 1
    await nights.at(5, late, scheduler)
    assert list(nights.runs) == ["run-20910305-0000"]


@pytest.mark.parametrize("times", [{}, {"until": None}, {"cron": "@hourly"}])
async def test_a_restart_carries_the_night_on_with_what_is_left_of_its_budget(lab, nights, times):
    lab.serve(in_turn("true", held_until_go(lab)))
    schedule = times | {"budget": {"steps": 3}}
    file = nights.task(schedule=schedule, budget={"steps": 9}, reset={"steps": 9})
    nights.now = march(1, "22:00")
    serving = asyncio.create_task(nights.scheduler(file).serve())
    await until(lambda: len(lab.events(e.CallStarted)) == 2)
    serving.cancel()
    await asyncio.wait([serving])
    assert nights.runs["run"].state == "interrupted"
    await nights.at(2, "03:00", nights.scheduler(file))
    run = nights.runs["run"]
    assert (run.reason, run.spent.steps, len(run.instances)) == ("night_budget", 3, 1)


async def test_a_night_that_ended_stays_over_if_the_scheduler_died_before_noting_it(lab, nights):
    lab.serve(in_turn(http_error(402)))
    file = nights.task(**ONE_STEP)
    await nights.at(1, "22:00", nights.scheduler(file))
    Ledger(lab.runs, "run").write(LedgerEntry(march(1, "22:00")))
    await nights.at(1, "23:00", nights.scheduler(file))
    assert nights.runs["run"].reason == "no_credit"
    await nights.at(2, "22:00", nights.scheduler(file))
    assert nights.runs["run"].state == "finished"


async def test_jobs_limits_the_runs_at_once_and_a_window_can_close_in_the_queue(lab, nights):
    lab.serve(in_turn(held_until_go(lab)))
    closing = {"a": "07:00", "b": "23:00", "c": "07:00"}
    files = [nights.task(name, schedule={"until": at}, **ONE_STEP) for name, at in closing.items()]
    scheduler = nights.scheduler(*files, jobs=1)
    nights.now = march(1, "22:00")
    await scheduler.poll()
    await until(lambda: lab.provider.requests and len(nights.said("waits for another")) == 2)
    assert list(nights.runs) == ["a"]
    nights.now = march(1, "23:30")
    (lab.root / "go").touch()
    await scheduler.idle()
    assert {name: run.state for name, run in nights.runs.items()} == dict.fromkeys("ac", "finished")
    assert nights.said("b: did not start: The start at 2091-03-01 22:00+00:00 was skipped")


@pytest.mark.parametrize(("closes", "runs"), [(None, 1), ("07:00", 2)])
async def test_a_start_is_dropped_if_the_last_run_was_still_inside_its_window(
    lab, nights, closes, runs
):
    lab.serve(in_turn(held_until_go(lab)))
    scheduler = nights.scheduler(nights.task(schedule=FRESH | {"until": closes}, **ONE_STEP))
    nights.now = march(1, "22:00")
    await scheduler.poll()
    await until(lambda: lab.provider.requests)
    nights.now = march(2, "22:10")
    (lab.root / "go").touch()
    await scheduler.idle()
    await nights.at(2, "22:11", scheduler)
    assert len(nights.runs) == runs


async def test_a_failure_or_a_bad_edit_costs_only_its_own_task(lab, nights, hook):
    lab.serve(working(lambda seen: http_error(400) if "Fail." in seen.raw else bash("true")))
    spoilt, never = nights.task("spoilt", **ONE_STEP), lab.root / "missing.yaml"
    others = nights.task("failing", goal="Fail.", **ONE_STEP), nights.task("good", **ONE_STEP)
    scheduler = nights.scheduler(never, spoilt, *others)
    await nights.at(1, "12:00", scheduler)
    spoilt.write_text("goal: [")
    await nights.at(1, "13:00", scheduler)
    assert nights.said("spoilt: warning: it cannot start until this is fixed")
    await nights.at(1, "22:00", scheduler)
    await nights.at(1, "22:01", scheduler)
    assert {n: run.state for n, run in nights.runs.items()} == {
        "failing": "failed",
        "good": "finished",
    }
    alerts = [notice["name"] for notice in hook.received if notice["event"] == "not_started"]
    assert alerts == [str(never), "spoilt"]
    nights.task("spoilt", **ONE_STEP)
    await nights.at(1, "23:00", scheduler)
    assert nights.runs["spoilt"].state == "finished"


async def test_a_new_time_is_picked_up_but_makes_no_start_in_the_past(lab, nights):
    lab.serve()
    scheduler = nights.scheduler(nights.task(schedule=FRESH, **ONE_STEP))
    await nights.at(1, "21:00", scheduler)
    nights.task(schedule=FRESH | {"cron": "0 20 * * *"}, **ONE_STEP)
    await nights.at(1, "22:00", scheduler)
    await nights.at(2, "20:00", scheduler)
    assert list(nights.runs) == ["run-20910302-2000"]


async def test_a_new_name_buys_no_second_start_in_the_same_window(lab, nights):
    lab.serve()
    file = nights.task("old", **ONE_STEP)
    scheduler = nights.scheduler(file)
    await nights.at(1, "22:00", scheduler)
    nights.task("new", **ONE_STEP).rename(file)
    await nights.at(1, "23:00", scheduler)
    await nights.at(2, "12:00", scheduler)
    assert list(nights.runs) == ["old"]
    assert not nights.said("did not start")
    await nights.at(2, "22:00", scheduler)
    assert list(nights.runs) == ["new", "old"]


async def test_a_run_that_a_person_is_supervising_is_left_to_them_for_the_night(lab, nights):
    lab.serve()
    scheduler = nights.scheduler(nights.task(schedule={"budget": {"steps": 1}}, carry=[]))
    await nights.at(1, "22:00", scheduler)
    with open(lab.folder.lock()):
        await nights.at(2, "22:00", scheduler)
    await nights.at(2, "23:00", scheduler)
    assert nights.said("another process is already running it")
    assert nights.runs["run"].spent.steps == 1


async def test_a_damaged_ledger_starts_nothing_and_says_what_to_do(lab, nights):
    lab.serve()
    (lab.runs / ".schedule").mkdir(parents=True)
    (lab.runs / ".schedule/run.json").write_text("{")
    await nights.at(1, "22:00", nights.scheduler(nights.task()))
    assert nights.said("run.json is damaged")
    assert not nights.runs
