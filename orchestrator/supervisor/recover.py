"""Lets a lane go on from where an earlier supervisor, another lane or another run left off."""

from contextlib import suppress

from orchestrator.journal import events as e
from orchestrator.journal.state.thread import without_thinking
from orchestrator.startup.inherit import thinned_warning
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.supervisor.limits import deadline
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.templates import message
from orchestrator.support.text import first_few


async def recover_lane(lane: Lane) -> None:
    """Make a lane fit to go on, whatever happened to it while no supervisor was there."""
    log = lane.log
    await lane.sandbox.forget_missing_image()
    await lane.sandbox.ready()
    await lane.sandbox.jobs.freeze()  # until an instance works
    if log.state.snapshot and not (log.state.instance or log.state.restored):
        with suppress(CutOff):  # `until` may have cut the last instance's scoring
            closing = deadline.reaches(log.run_state, deadline.CLOSING)
            await run_until(closing, lane.scorer.score_if_changed(log.state.snapshot, "strategy"))
    _follow_model_change(lane)


def _follow_model_change(lane: Lane) -> None:
    """Thinking is bound to its model, so another model gets a new thread without it."""
    log = lane.log
    threads = log.state.instance.threads if log.state.instance else {}
    for purpose, thread in list(threads.items()):
        if purpose in ("work", "note") and thread.model != log.task.model.name:
            agent = lane.conversations.thread(purpose)
            agent.close_calls()
            agent.reopen_for_model([*map(without_thinking, thread.messages)])


def adopt_leaders_conversation(lane: Lane) -> None:
    """With `fork.flush: false`, a new lane goes on with a copy of the conversation that forked."""
    log = lane.log
    forked = log.run_state.round
    if not forked or not log.task.fork or log.task.fork.flush or log.instance.threads:
        return
    leader = log.run_state.lanes[forked.lane].instance
    if leader and "work" in leader.threads:  # a fork at 0% has no conversation to keep
        log.notify(lane.opening.fork_notice())
        lane.conversations.thread("work").adopt_conversation(leader.thread.as_it_stood())
        _follow_model_change(lane)


async def adopt_other_run(lane: Lane, inherited: e.Inherited) -> None:
    """Go on with the other run's files and conversation. A strategy that resets does so at once."""
    log = lane.log
    if not log.run_state.instances:
        tree, missing = await lane.snapshots.without_missing(inherited.tree)
        await lane.sandbox.rebuild(tree, log.base_image)
        if missing:
            log.record(e.Warned(thinned_warning("The other run's snapshot", missing)))
            log.notify(message("notices", "files_missing", paths=first_few(missing)))
        log.record(await lane.opening.inspect_sandbox())
    instance = log.run_state.instances[0]
    if instance.wiped or instance.ended_by or instance.spent.steps:
        return
    if inherited.conversation and not instance.threads:
        lane.conversations.thread("work").adopt_conversation(inherited.conversation)
        log.record(e.Noticed(lane.opening.extension_notice()))
    if instance.threads and log.task.reset.enabled:
        log.record(e.Triggered("inherited"))
