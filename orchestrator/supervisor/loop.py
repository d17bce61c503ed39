"""The run loop. Each part does only what the journal lacks, so to resume is to call it again."""

from contextlib import suppress
from typing import cast

from orchestrator.journal import events as e
from orchestrator.supervisor import control, forks, judge
from orchestrator.supervisor.checks import checklist, scorer
from orchestrator.supervisor.checks.completion import check_done
from orchestrator.supervisor.handoff import note_writer, opening
from orchestrator.supervisor.instance.steps import InstanceRunner
from orchestrator.supervisor.lane.wiring import Lane, Lanes
from orchestrator.supervisor.limits import deadline
from orchestrator.supervisor.limits.triggers import lane_over
from orchestrator.supervisor.prepare import take_up
from orchestrator.support.aio import CutOff, gather_two, run_until


async def supervise(lanes: Lanes) -> e.Ending:
    """Work until the run is over, and say why it is."""
    state = lanes.run.state
    ending = None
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
        await scorer.score_the_end(lanes.leader)
        await scorer.confirm_best(lanes.leader)
    return ending


async def work(lane: Lane) -> e.EndedBy:
    """Run instances in a lane, one after another, until no more may start there."""
    await take_up(lane)
    while True:
        if lane.state.instance is None or lane.instance.parked:
            await control.offer_note(lane)
            if why := lane_over(lane.run.state, lane.state) or await opening.start_instance(lane):
                return why
        if lane.instance.ended_by is None:
            await InstanceRunner(lane).work()
        await hand_off(lane)


async def hand_off(lane: Lane) -> None:
    """Take the note, measure what the instance left, and destroy its context."""
    run = lane.run
    task = lane.run.task
    attempt = None
    if "work" in lane.instance.threads:
        lane.keeper("work").close_calls()
    # The note comes before any scoring, while the prompt cache is still warm.
    draft, snapshot = await gather_two(note_writer.draft(lane), lane.snapshot())
    with suppress(CutOff):
        last_call = deadline.reaches(run.state, deadline.LAST_CALL)
        attempt = await run_until(last_call, scorer.score_if_changed(lane, snapshot))
        if task.done and task.done.command:
            await run_until(last_call, check_done(lane, snapshot))
    if task.judge.outcome or (lane.state.limits and not task.visible_score):
        await judge.outcome(lane)
    if draft:
        await note_writer.publish(lane, draft, attempt)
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
