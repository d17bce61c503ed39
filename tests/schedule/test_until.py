"""`until` is a hard stop. A supervisor reads the real clock, so these wait for it."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.journal import events as e
from orchestrator.schedule.load import check_ready
from orchestrator.task.load.loader import load_task
from tests.fakes import bash, stall
from tests.harness import SCORE, VALUE, in_turn, wants_note

pytestmark = pytest.mark.slow

WINDOW = timedelta(seconds=45)  # which leaves the last note and the ending 4 s


async def short_night(lab, nights, script, **keys):
    """Run a night that is nearly over, and check that it stopped in time, with a note."""
    lab.serve(script)
    keys |= {"files": VALUE, "budget": {"steps": 50}, "reset": {"steps": 50}}
    check_ready(load_task(nights.task(**keys)))  # the slow imports come before the window
    nights.now = datetime.now(UTC)
    closes = (nights.now + WINDOW).replace(microsecond=0)
    schedule = {"cron": f"{nights.now:%M %H} * * *", "until": f"{closes:%H:%M:%S}"}
    scheduler = nights.scheduler(nights.task(schedule=schedule, **keys))
    await scheduler.poll()
    await scheduler.idle()
    run = nights.runs["run"]
    assert (run.state, run.reason, run.instances[-1].ended_by) == ("stopped", "until", "until")
    (written,), (ended,) = lab.events(e.NoteWritten), lab.events(e.RunEnded)
    assert written.time < ended.time < closes
    return run


async def test_a_hung_command_and_a_slow_scorer_are_cut_and_scored_the_next_night(lab, nights):
    slow = f"[ $(cat value) = 1 ] || [ -e {lab.root}/go ] || sleep 600; cat value"
    script = in_turn("echo 5 > value; score slow; sleep 600")
    run = await short_night(lab, nights, script, score=SCORE | {"command": slow})
    assert (run.instances[0].note_origin, run.best) == ("agent", 1)
    (lab.root / "go").touch()
    file = nights.task(score=SCORE | {"command": slow}, schedule={"budget": {"steps": 1}})
    await nights.at(1, "22:00", nights.scheduler(file))
    assert (nights.runs["run"].best, len(nights.runs["run"].instances)) == (5, 2)


async def test_code_writes_the_note_in_time_if_the_model_stalls_on_it(lab, nights):
    run = await short_night(lab, nights, lambda s: stall() if wants_note(s) else bash("sleep 600"))
    assert run.instances[0].note_origin == "code"
