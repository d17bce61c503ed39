"""What one night hands to the next."""

import pytest

from orchestrator.cli.ui.details import usage_rows
from orchestrator.journal import events as e
from orchestrator.journal.reader import JournalReader
from orchestrator.schedule.edits import edits
from orchestrator.task.load.loader import amend, load_task
from tests.fakes import bash
from tests.harness import SCORE, VALUE, in_turn, note, wants_note, working
from tests.report.pages import report, words
from tests.schedule.rig import ONE_STEP

FROM_BEST = {"mode": "fresh", "from": "best"}


async def test_resume_goes_on_from_the_last_note_under_both_budgets(lab, nights):
    def script(seen):
        return note(f"Written on day {nights.now.day}.") if wants_note(seen) else bash("true")

    lab.serve(script)
    file = nights.task(schedule={"budget": {"steps": 2}}, budget={"steps": 3}, reset={"steps": 9})
    scheduler, seen = nights.scheduler(file), []
    for day in (1, 2, 3):
        await nights.at(day, "22:00", scheduler)
        run = nights.runs["run"]
        seen.append((run.state, run.reason, run.spent.steps, len(run.instances)))
    finished = ("finished", "budget_steps", 3, 2)
    assert seen == [("stopped", "night_budget", 2, 1), finished, finished]
    first, second = (seen.first for seen in lab.provider.requests if seen.turn == 0)
    assert "Written on day 1." in second
    assert "Written on" not in first
    assert "ended because the night's budget" in second
    assert "ended because the step budget" in run.instances[1].note
    assert len(nights.said("has already finished")) == 1
    assert nights.said("tonight: 2 steps, until 07:00")


async def test_status_counts_a_night_s_budget_from_the_start_of_that_night(lab, nights):
    lab.serve(working(lambda seen: bash("true")))
    file = nights.task(schedule={"budget": {"steps": 2}}, budget={"steps": 5}, carry=[])
    scheduler = nights.scheduler(file)
    for day in (1, 2, 3):
        await nights.at(day, "22:00", scheduler)
    reader = JournalReader(lab.folder.journal)
    steps = (x for x in reader.events() if isinstance(x, e.Replied))
    shown = [dict(usage_rows(reader.state, is_running=True)) for _ in steps]
    assert [rows["budget used"] for rows in shown] == [f"{n} of 5 steps" for n in range(1, 6)]
    two = ["1 of 2 steps, until 07:00 UTC", "2 of 2 steps, until 07:00 UTC"]
    assert [rows["used tonight"] for rows in shown] == [*two, *two, "until 07:00 UTC"]


async def test_a_night_s_cost_is_capped_notes_included(lab, nights):
    lab.serve(working(lambda seen: bash("true", thinking="Hm. " * 1500)))
    model = {"name": "claude-sonnet-5-6", "max_tokens": 2000}
    keys = {"model": model, "budget": {"cost": 5}, "reset": {"steps": 500}}
    scheduler = nights.scheduler(nights.task(schedule={"budget": {"cost": 0.25}}, **keys))
    before = 0
    for day in (1, 2):
        await nights.at(day, "22:00", scheduler)
        run = nights.runs["run"]
        assert (run.reason, run.instances[-1].note_origin) == ("night_budget", "agent")
        assert 0 < run.spent.cost - before <= 0.25
        before = run.spent.cost


async def test_the_morning_s_report_sets_the_last_night_apart(lab, nights):
    lab.serve(in_turn("echo 4 > value", "echo 9 > value"))
    schedule = {"budget": {"steps": 1}}
    scheduler = nights.scheduler(nights.task(files=VALUE, score=SCORE, schedule=schedule, carry=[]))
    await nights.at(1, "22:00", scheduler)
    first = nights.runs["run"].spent.cost
    assert "The latest night" not in report(lab.folder)
    await nights.at(2, "22:00", scheduler)
    text, cost = words(report(lab.folder)), nights.runs["run"].spent.cost - first
    assert "to move the score from 1 to 9." in text
    assert f"and ${cost:.4f}, and moved the score from 4 to 9." in text
    assert "To go on now, without the schedule's limits: orchestrate resume" in text


async def test_a_cap_on_cost_is_refused_where_there_is_no_price(lab, nights):
    lab.serve()
    file = nights.task(schedule={"budget": {"cost": 1}}, model="home-made")
    await nights.at(1, "22:00", nights.scheduler(file))
    assert nights.said("No price is known")
    assert not lab.provider.requests


async def test_edits_reach_a_begun_run_and_those_that_cannot_are_named(lab, nights):
    lab.serve()
    scheduler = nights.scheduler(nights.task(**ONE_STEP))
    await nights.at(1, "22:00", scheduler)
    edited = {"goal": "Another goal.", "briefing": "date", "model": "claude-opus-5-6"}
    nights.task(budget={"steps": 2}, carry=[], **edited)
    await nights.at(2, "22:00", scheduler)
    (changed,) = lab.events(e.TaskChanged)
    assert set(changed.changes) == {"goal", "budget.steps", "model.name"}
    assert lab.provider.requests[-1].body["model"] == "claude-opus-5-6"
    assert "Another goal." in lab.provider.requests[-1].raw
    assert nights.said("warning: briefing cannot change in a run that has begun")


@pytest.mark.parametrize(
    ("keys", "refused"),
    [
        ({"budget": {"time": "90m"}, "patience": "1h"}, []),
        ({"model": {"name": "null", "extra": {"a.b": [1, "é"], "c": None}}}, []),
        ({"score": SCORE | {"target": 5, "command": "true"}}, ["score.command"]),
        ({"score": None}, ["score.command"]),
        ({"strategy": "continue"}, ["strategy", "reset.enabled"]),
        ({"rules": ["New."], "schedule": {"cron": "@daily"}}, []),
        ({"goal": "[1]: a\nb", "sandbox": {"kind": "host", "env": {"A": "1"}}}, []),
        ({"briefing": "date"}, ["briefing"]),
    ],
)
def test_edits_become_sets_that_give_the_written_values(lab, keys, refused):
    usual = {"score": SCORE, "model": {"name": "old", "extra": {"gone": 1}}}
    begun, written = load_task(lab.task(**usual)), load_task(lab.task(**usual | keys))
    found = edits(begun, written)
    changed = amend(begun, found.sets)
    assert set(refused) <= set(found.refused)
    assert bool(found.refused) == bool(refused)
    assert (changed.budget, changed.model) == (written.budget, written.model)
    assert (changed.patience, changed.reset) == (written.patience, begun.reset)
    assert changed.score.target == (written.score and written.score.target)


async def test_a_run_that_could_not_start_takes_every_edit_the_next_night(lab, nights):
    lab.serve()
    scheduler = nights.scheduler(nights.task(setup="false", **ONE_STEP))
    await nights.at(1, "22:00", scheduler)
    assert nights.runs["run"].reason == "bad_input"
    nights.task(setup="true", **ONE_STEP)
    await nights.at(2, "22:00", scheduler)
    assert nights.runs["run"].state == "finished"


@pytest.mark.slow
@pytest.mark.parametrize(("origin", "baselines"), [("source", [1, 1]), ("best", [1, 7, 7])])
async def test_fresh_starts_from_the_source_or_the_best_so_far(lab, nights, origin, baselines):
    good = "echo 7 > value; git -c user.name=a -c user.email=a@b.invalid commit -qam Seven"
    lab.serve(in_turn(good, "echo 3 > value", "cat value; git log --format=%s"))
    schedule = FROM_BEST | {"from": origin}
    file = nights.task(files=VALUE, schedule=schedule, score=SCORE, **ONE_STEP)
    scheduler = nights.scheduler(file)
    for day, _ in enumerate(baselines, 1):
        await nights.at(day, "22:00", scheduler)
    assert [run.baseline for run in nights.runs.values()] == baselines
    assert {seen.turn for seen in lab.provider.requests} == {0}
    if origin == "best":
        journal = (lab.runs / "run-20910303-2200/journal.jsonl").read_text()
        assert r"7\nSeven\n" in journal


@pytest.mark.slow
async def test_a_night_measured_under_other_settings_is_not_the_best(lab, nights):
    lab.serve(in_turn("echo 5 > value", "echo 9 > value"))
    keys = {"score": SCORE | {"command": "echo $(($(cat value) * SCALE))"}, **ONE_STEP}
    scheduler = None
    for day, scale in enumerate(("10", "1", "1"), 1):
        sandbox = {"kind": "host", "env": {"SCALE": scale}}
        file = nights.task(files=VALUE, schedule=FROM_BEST, sandbox=sandbox, **keys)
        scheduler = scheduler or nights.scheduler(file)
        await nights.at(day, "22:00", scheduler)
    assert [(run.baseline, run.best) for run in nights.runs.values()] == [(10, 50), (5, 9), (9, 9)]


@pytest.mark.parametrize("with_note", [True, False])
async def test_a_night_from_the_best_has_its_note_only_if_asked(lab, nights, with_note):
    lab.serve(in_turn("echo 7 > value"))
    schedule = FROM_BEST | {"with_note": with_note}
    file = nights.task(files=VALUE, schedule=schedule, score=SCORE, budget={"steps": 1})
    scheduler = nights.scheduler(file)
    for day in (1, 2):
        await nights.at(day, "22:00", scheduler)
    first, second = (seen.raw for seen in lab.provider.requests if not wants_note(seen))
    assert "another run" not in first
    assert ("Tried things." in second, "written in that run" in second) == (with_note, with_note)
    assert lab.status("run-20910302-2200")["parent"]["name"] == "run-20910301-2200"


async def test_a_nightly_cost_is_refused_for_a_run_whose_cost_is_unknown(lab, nights):
    lab.serve(working(lambda seen: bash("true")))
    keys = {"budget": {"steps": 9}, "carry": []}
    unpriced = {"name": "unknown-model", "api": "anthropic"}
    file = nights.task(schedule={"budget": {"steps": 1}}, model=unpriced, **keys)
    scheduler = nights.scheduler(file)
    await nights.at(1, "22:00", scheduler)
    nights.task(schedule={"budget": {"cost": 1}}, **keys)
    await nights.at(2, "22:00", scheduler)
    assert nights.said("schedule.budget.cost cannot be kept")
    assert nights.runs["run"].spent.steps == 1
