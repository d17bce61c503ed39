"""The run loop. Each part does only what the journal lacks, so to resume is to call it again."""

from contextlib import suppress
from typing import cast

from orchestrator.journal import events as e
from orchestrator.supervisor import forks, judges, notes, opening, people
from orchestrator.supervisor.checks import checklist, scoring
from orchestrator.supervisor.checks.completion import check_done
from orchestrator.supervisor.lane import Lanes, LiveLane
from orchestrator.supervisor.limits import window
from orchestrator.supervisor.limits.triggers import lane_over
from orchestrator.supervisor.shift import Shift
from orchestrator.supervisor.starting.preparation import take_up
from orchestrator.waiting import CutOff, both, unless


async def supervise(lanes: Lanes) -> e.Ending:
    """Work until the run is over, and say why it is."""
    state, ending = lanes.run.state, None
    await forks.clear_away(lanes)
    while ending is None:
        if state.round:
            ending = await forks.play_round(lanes, work)
        elif (why := await work(lanes.leader)) == "fork":
            await forks.open_round(lanes.leader)
        else:
            ending = cast(e.Ending, why)
    if state.is_nightly(ending):
        return "night_budget"
    if ending not in ("stop", "until"):
        await scoring.score_the_end(lanes.leader)
        await scoring.confirm_best(lanes.leader)
    return ending


async def work(lane: LiveLane) -> e.EndedBy:
    """Run instances in a lane, one after another, until no more may start there."""
    await take_up(lane)
    while True:
        if lane.state.instance is None or lane.instance.parked:
            await people.offer_note(lane)
            if why := lane_over(lane.run.state, lane.state) or await opening.start_instance(lane):
                return why
        if lane.instance.ended_by is None:
            await Shift(lane).work()
        await hand_off(lane)


async def hand_off(lane: LiveLane) -> None:
    """Take the note, measure what the instance left, and destroy its context."""
    run, task, attempt = lane.run, lane.run.task, None
    if "work" in lane.instance.threads:
        lane.keeper("work").close_calls()
    # The note comes before any scoring, while the prompt cache is still warm.
    draft, snapshot = await both(notes.draft(lane), lane.snapshot())
    with suppress(CutOff):
        last_call = window.reaches(run.state, window.LAST_CALL)
        attempt = await unless(last_call, scoring.score_if_changed(lane, snapshot))
        if task.done and task.done.command:
            await unless(last_call, check_done(lane, snapshot))
    if task.judge.outcome or (lane.state.limits and not task.visible_score):
        await judges.outcome(lane)
    if draft:
        await notes.publish(lane, draft, attempt)
    if removed := (await checklist.inspect(lane))[0]:
        lane.notify(removed)

    if task.reset.enabled:
        await lane.shell.wipe()
        for path in [] if "memory" in task.carry else list(lane.state.memories):
            lane.record(e.Remembered(path, None))
        lane.record(e.InstanceEnded())
    else:
        lane.record(e.InstanceParked())
    await run.drop_unkept_snapshots()
