"""The run loop. Each part does only what the journal lacks, so to resume is to call it again."""

from orchestrator.journal import events as e
from orchestrator.supervisor import notes, opening, people, scoring
from orchestrator.supervisor.completion import check_done
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.shift import Shift
from orchestrator.supervisor.triggers import run_over


async def supervise(lane: LiveLane) -> e.Ending:
    """Run instances until the run is over, and say why it is."""
    while True:
        if lane.state.instance is None:
            await people.offer_note(lane)
            if ending := run_over(lane.run.state) or await opening.start_instance(lane):
                break
        if lane.instance.ended_by is None:
            await Shift(lane).work()
        await hand_off(lane)
    if not lane.run.state.is_called_off:
        await scoring.confirm_best(lane)
    return ending


async def hand_off(lane: LiveLane) -> None:
    """Take the note, measure what the instance left, and destroy its context."""
    needs_note = "note" in lane.run.task.carry and lane.instance.note is None
    # The note comes first, while the prompt cache is still warm.
    draft = await notes.draft(lane) if needs_note else None

    snapshot = await lane.snapshot()
    attempt = await scoring.score_if_changed(lane, snapshot)
    if lane.run.task.done and lane.run.task.done.command:
        await check_done(lane, snapshot)
    if draft:
        await notes.publish(lane, draft, attempt)

    await lane.shell.wipe()
    lane.record(e.InstanceEnded())
    await lane.run.drop_unkept_snapshots()
