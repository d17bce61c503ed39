"""The run loop. Each part does only what the journal lacks, so to resume is to call it again."""

from contextlib import suppress
from typing import cast

from orchestrator.journal import events as e
from orchestrator.meter.admission import BudgetSpent
from orchestrator.supervisor import control
from orchestrator.supervisor.forks.rounds import open_round, remove_losing_lanes, run_round
from orchestrator.supervisor.instance.steps import InstanceRunner
from orchestrator.supervisor.lane.wiring import Lane, Lanes
from orchestrator.supervisor.limits import deadline
from orchestrator.supervisor.limits.triggers import lane_over
from orchestrator.supervisor.recover import adopt_leaders_conversation, recover_lane
from orchestrator.support.aio import CutOff, gather_two, run_until


async def supervise(lanes: Lanes) -> e.Ending:
    """Work until the run is over, and say why it is."""
    state = lanes.run.state
    ending = None
    await remove_losing_lanes(lanes)
    while ending is None:
        if state.round:
            ending = await run_round(lanes, work)
        elif (why := await work(lanes.leader)) == "fork":
            await open_round(lanes.leader)
        else:
            ending = cast(e.Ending, why)
    if state.is_nightly(ending):
        return "night_budget"
    if ending not in ("stop", "until"):
        leader = lanes.leader
        await leader.checkpoints.take_last()
        if state.task.score and not state.task.score.visible:
            await leader.scorer.score_final(await leader.sandbox.snapshot())
        await leader.scorer.confirm_best()
    return ending


async def work(lane: Lane) -> e.EndedBy:
    """Run instances in a lane, one after another, until no more may start there."""
    log = lane.log
    await recover_lane(lane)
    while True:
        if log.state.instance is None or log.instance.parked:
            await control.wait_for_note_review(log)
            if why := lane_over(log.run_state, log.state) or await start_instance(lane):
                return why
        if log.instance.ended_by is None:
            adopt_leaders_conversation(lane)
            async with lane.conversations.working() as agent:
                await InstanceRunner(lane, agent).work()
        await hand_off(lane)


async def start_instance(lane: Lane) -> e.EndedBy | None:
    """Start one, or continue one that is parked; unless the budget could not pay for a step."""
    log = lane.log
    parked = log.state.instance
    if parked is None and log.task.restore == "best" and not log.state.restored:
        await lane.sandbox.restore_best()
    started = parked.started if parked else await lane.opening.inspect_sandbox()
    prompt = parked.thread.most_tokens if parked else lane.opening.fresh_prompt_tokens(started)
    try:
        lane.conversations.allowance(prompt, "work")
    except BudgetSpent as spent:
        if not log.run_state.in_flight:  # otherwise there may be enough once those have settled
            return spent.limit
    if parked:
        log.notify(lane.opening.extension_notice())
        log.record(e.InstanceContinued())
    else:
        log.record(started)
    return None


async def hand_off(lane: Lane) -> None:
    """Take the note, measure what the instance left, and destroy its context."""
    log = lane.log
    task = log.task
    attempt = None
    if "work" in log.instance.threads:
        lane.conversations.thread("work").close_calls()
    # The note comes before any scoring, while the prompt cache is still warm.
    draft, snapshot = await gather_two(lane.notes.draft(), lane.sandbox.snapshot())
    with suppress(CutOff):
        last_call = deadline.reaches(log.run_state, deadline.LAST_CALL)
        await lane.checkpoints.take_if_due(snapshot)
        attempt = await run_until(last_call, lane.scorer.score_if_changed(snapshot, "strategy"))
        if task.done and task.done.command:
            await run_until(last_call, lane.completion.check(snapshot, occasion="strategy"))
    if task.judge.outcome or (log.state.limits and not task.visible_score):
        await lane.judge.outcome()
    if draft:
        await lane.notes.publish(draft, attempt)
    removed, _ = await lane.checklist.inspect()
    if removed:
        log.notify(removed)

    if task.reset.enabled:
        await lane.sandbox.current.wipe()
        for path in [] if "memory" in task.carry else list(log.state.memories):
            log.record(e.Remembered(path, None))
        log.record(e.InstanceEnded())
    else:
        log.record(e.InstanceParked())
    await lane.snapshots.prune(log.run_state)
