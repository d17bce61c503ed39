"""The run loop. Each part does only what the journal lacks, so to resume is to call it again."""

from contextlib import suppress

from orchestrator.journal import events as e
from orchestrator.supervisor import notes, opening, people, scoring, window
from orchestrator.supervisor.completion import check_done
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.shift import Shift
from orchestrator.supervisor.triggers import is_nightly, run_over
from orchestrator.waiting import CutOff, unless


async def supervise(lane: LiveLane) -> e.Ending:
    """Run instances until the run is over, and say why it is."""
    state = lane.run.state
    while True:
        if lane.state.instance is None or lane.instance.parked:
            await people.offer_note(lane)
            if ending := run_over(state) or await opening.start_instance(lane):
                break
        if lane.instance.ended_by is None:
            await Shift(lane).work()
        await hand_off(lane)
    if is_nightly(state, ending):
        return "night_budget"
    if ending not in ("stop", "until"):
        await scoring.confirm_best(lane)
    return ending


async def hand_off(lane: LiveLane) -> None:
    """Take the note, measure what the instance left, and destroy its context."""
    run, attempt = lane.run, None
    needs_note = "note" in run.task.carry and lane.instance.note is None
    # The note comes first, while the prompt cache is still warm.
    draft = await notes.draft(lane) if needs_note else None

    snapshot = await lane.snapshot()
    with suppress(CutOff):
        last_call = window.reaches(run.state, window.LAST_CALL)
        attempt = await unless(last_call, scoring.score_if_changed(lane, snapshot))
        if run.task.done and run.task.done.command:
            await unless(last_call, check_done(lane, snapshot))
    if draft:
        await notes.publish(lane, draft, attempt)

    if run.task.reset.enabled:
        await lane.shell.wipe()
        lane.record(e.InstanceEnded())
    else:
        lane.record(e.InstanceParked())
    await run.drop_unkept_snapshots()
