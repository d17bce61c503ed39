"""Brings a run to where an instance can work: model, workspace, setup, sandbox, baseline."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from orchestrator import models
from orchestrator.errors import InputError
from orchestrator.files import remove
from orchestrator.journal import events as e
from orchestrator.journal.threads import without_thinking
from orchestrator.meter.admission import Prices
from orchestrator.meter.meter import Meter
from orchestrator.models.base import Model
from orchestrator.models.rehearsal import Free, StandIn
from orchestrator.snapshots.trees import check_out, matches_anything
from orchestrator.supervisor import inheritance, preflight, scoring
from orchestrator.supervisor.completion import run_acceptance
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.reading import failure_of
from orchestrator.supervisor.run import Run
from orchestrator.supervisor.stage import lent_grader
from orchestrator.supervisor.workspace import copy_workspace
from orchestrator.waiting import after, in_thread


@asynccontextmanager
async def metered_model(run: Run) -> AsyncIterator[None]:
    """Give the run its meter. A bad key fails here, before a long setup."""
    model, prices = await in_thread(_connect, run)
    try:
        run.meter = Meter(run.journal, model, prices)
        run.meter.settle_lost_requests()
        limits, known = await model.limits(), run.state.model
        same = known and known.name == run.task.model.name
        window = limits.context_window or (known.context_window if known and same else None)
        name = run.task.model.name
        run.journal.append(e.ModelChecked(name, window, limits.max_output, prices is not None))
        if window is None and not same and not run.state.created.rehearsal:
            run.journal.append(e.Warned(preflight.UNKNOWN_WINDOW))
        yield
    finally:
        await model.close()


def _connect(run: Run) -> tuple[Model, Prices | None]:
    task, state = run.task, run.state
    if state.created.rehearsal:

        def is_working() -> bool:
            return any(request.purpose == "work" for request in state.in_flight.values())

        return StandIn(task.rehearsal, lambda: state.spent.steps, is_working), Free()
    model = models.connect(task.model, long_pauses=preflight.has_long_pauses(task))
    return model, preflight.prices(task)


async def prepare(lane: LiveLane) -> None:
    run, state = lane.run, lane.run.state
    if state.setup is None:
        await _copy_and_set_up(lane)
    else:
        await _replace_lost_images(lane)
    if not state.snapshots:
        await lane.snapshot()
        await _warn_of_idle_patterns(lane)
    remove(lent_grader(lane))
    await lane.shell.ready()
    if not state.instances:
        await _measure_the_start(lane)
    elif lane.state.instance is None and lane.state.snapshot:  # `until` may have cut its scoring
        await scoring.score_if_changed(lane, lane.state.snapshot)
    if state.inherited:
        await inheritance.take_over(lane, state.inherited)
    await scoring.publish_best(run)
    _follow_model_change(lane)


async def _copy_and_set_up(lane: LiveLane) -> None:
    run = lane.run
    image = await in_thread(run.backend.image, _teller(lane))
    await lane.demolish(replace(lane.scratch("setup", image), workspace=lane.workspace))
    if inherited := run.state.inherited:
        await run.with_store(lambda: check_out(run.store, inherited.start, lane.workspace))
        await _set_up(lane, image, keep_files=True)
        return
    graders = list(run.task.hidden_folders.values())
    copied = await in_thread(copy_workspace, run.task.workspace, lane.workspace, graders)
    lane.record(e.WorkspaceCopied(copied.commit))
    if copied.left_out:
        lane.record(e.Busy(f"left out of the workspace: {', '.join(sorted(copied.left_out))}"))
    for warning in copied.warnings:
        lane.record(e.Warned(warning))
    await _set_up(lane, image, keep_files=True)


async def _replace_lost_images(lane: LiveLane) -> None:
    """After `clean`, or on another machine."""
    run, setup, image = lane.run, lane.run.state.setup, lane.state.image
    assert setup
    assert image

    async def has(name: str) -> bool:
        return await lane.persist(lambda: in_thread(run.backend.has, name))

    if not await has(setup.base):
        found = await has(setup.image)
        fresh = setup.image if found else await in_thread(run.backend.image, _teller(lane))
        await _set_up(lane, fresh, keep_files=False)
    elif image != setup.base and not await has(image):
        lane.record(e.SandboxSaved(setup.base))


async def _set_up(lane: LiveLane, image: str, keep_files: bool) -> None:
    """Run `setup` in a sandbox of its own, so that only it has the network."""
    run, setup = lane.run, lane.run.task.setup
    if setup is None:
        lane.record(e.SetupFinished(image, image))
        return
    lane.record(e.Busy("running setup"))
    plan = lane.scratch("setup", image, setup.network)
    # On the host, the paths that setup writes down must stay true.
    plan = replace(plan, workspace=lane.workspace) if keep_files else plan
    async with lane.throwaway(plan) as shell:
        if not keep_files:
            tree = run.state.snapshots[0].tree
            await run.with_store(lambda: check_out(run.store, tree, plan.workspace))
        outcome = await shell.run(setup.command, after(setup.timeout), limit=4000)
        await shell.hand_over()
        if error := failure_of(outcome, setup.timeout):
            raise InputError(f"setup failed: {error}. Its output:\n{outcome.text}")
        base = await in_thread(shell.sandbox.save)
    lane.record(e.SetupFinished(image, base))


def _teller(lane: LiveLane) -> Callable[[str], None]:
    """Lets a worker thread say what it is doing."""
    loop = asyncio.get_running_loop()

    def tell(what: str) -> None:
        loop.call_soon_threadsafe(lane.record, e.Busy(what))

    return tell


async def _warn_of_idle_patterns(lane: LiveLane) -> None:
    run, tree = lane.run, lane.run.state.snapshots[0].tree
    for name, check in (("score", run.task.score), ("done", run.task.done)):
        for pattern in check.protect if check else ():
            if not await in_thread(matches_anything, run.store, tree, pattern):
                lane.record(e.Warned(f"{name}.protect: {pattern} matches nothing. Is it a typo?"))


async def _measure_the_start(lane: LiveLane) -> None:
    state, task = lane.run.state, lane.run.task
    start = state.snapshots[0]
    if state.inherited and state.inherited.best:  # progress counts from the other run's best
        start = lane.record(e.SnapshotTaken(len(state.snapshots), state.inherited.best))
    if task.score:
        baseline = state.baseline
        if baseline is None or (baseline.error and task.score.baseline == "required"):
            baseline = await scoring.score(lane, start, "baseline")
        if baseline.error and task.score.baseline == "required":
            raise InputError(
                f"The untouched workspace could not be scored: {baseline.error}. Mend "
                "score.command or score.pattern; or, if no score is expected yet, set "
                f"score.baseline: optional. The scorer's output:\n{baseline.output}"
            )
    if task.done and task.done.command:
        checked = await run_acceptance(lane, task.done, start)
        if checked.passed:
            raise InputError(
                "done already passes on the untouched workspace, so it cannot tell when the task "
                "is finished. Make it fail until the goal is met."
            )
        if checked.error in ("it exited with code 126", "it exited with code 127"):
            lane.record(e.Warned(f"done may be unable to run at all: {checked.output}"))


def _follow_model_change(lane: LiveLane) -> None:
    """Thinking is bound to its model, so another model gets a new thread without it."""
    threads = lane.state.instance.threads if lane.state.instance else {}
    for purpose, thread in list(threads.items()):
        if purpose != "review" and thread.model != lane.run.task.model.name:
            agent = lane.agent(purpose)
            agent.close_calls()
            agent.open_thread(thread.system, [*map(without_thinking, thread.messages)], "model")
