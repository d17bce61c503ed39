"""Brings a run to where an instance can work: workspace, setup, sandbox, baseline."""

import shlex
from contextlib import suppress
from dataclasses import replace

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.state.thread import without_thinking
from orchestrator.snapshots.trees import check_out, matches_anything
from orchestrator.startup.workspace.copy import copy_workspace
from orchestrator.startup.workspace.warnings import lfs_warnings
from orchestrator.supervisor.checks import scorer as scoring
from orchestrator.supervisor.checks.completion import run_acceptance
from orchestrator.supervisor.checks.parse_score.fields import SEVERAL_LINES, SEVERAL_NUMBERS
from orchestrator.supervisor.checks.runner import lent_grader, scorers_image
from orchestrator.supervisor.handoff import opening
from orchestrator.supervisor.lane import conversations
from orchestrator.supervisor.lane.sandbox import rebuild
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.supervisor.limits import deadline
from orchestrator.support.aio import CutOff, after, in_thread, run_until
from orchestrator.support.files import remove
from orchestrator.task.sections.checks import Score

_SEED = "/.orchestrate-seed"
_REPEATABLE = (
    "It ran on files that it has set up before, to make the image anew, so it must be safe to "
    "repeat (`mkdir -p`, not `mkdir`)."
)
_SEED_TIMEOUT = 3600


async def prepare(lane: Lane) -> None:
    """`lane` is the leader."""
    run = lane.run
    state = lane.run.state
    if state.setup is None:
        await _copy_and_set_up(lane)
    elif not await lane.has_image(state.setup.base):  # after `clean`, or on another machine
        image = state.setup.image
        if not await lane.has_image(image):
            image = await lane.find_image()
        await _set_up(lane, image, keep_files=False)
    if not state.snapshots:
        await lane.snapshot()
        await _warn_of_unmatched_patterns(lane)
    if not (state.instances or state.rounds):
        await lane.shell.ready()
        for warning in await lfs_warnings(lane.shell):
            lane.record(e.Warned(warning))
        await conversations.check_program(lane)
        await _measure_the_start(lane)
    await scoring.publish_best(run)


async def take_up(lane: Lane) -> None:
    """Make a lane fit to go on, whatever happened to it while no supervisor was there."""
    setup = lane.run.state.setup
    image = lane.state.image
    assert setup
    if image and image != setup.base and not await lane.has_image(image):
        lane.record(e.SandboxSaved(setup.base))
    remove(lent_grader(lane))
    await lane.shell.ready()
    if lane.state.snapshot and not (lane.state.instance or lane.state.restored):
        with suppress(CutOff):  # `until` may have cut the last instance's scoring
            closing = deadline.reaches(lane.run.state, deadline.CLOSING)
            await run_until(closing, scoring.score_if_changed(lane, lane.state.snapshot))
    _follow_model_change(lane)


async def _copy_and_set_up(lane: Lane) -> None:
    run = lane.run
    image = await lane.find_image()
    await lane.demolish(replace(lane.scratch("setup", image), workspace=lane.workspace))
    if inherited := run.state.inherited:
        await run.with_store(lambda: check_out(run.store, inherited.start, lane.workspace))
        await _set_up(lane, image, keep_files=True)
        return
    graders = list(run.task.hidden_folders.values())
    spec = run.task.workspace
    sandbox = run.task.sandbox
    copied = await in_thread(copy_workspace, spec, lane.workspace, graders, sandbox)
    lane.record(e.WorkspaceCopied(copied.commit))
    if copied.left_out:
        lane.record(e.Busy(f"left out of the workspace: {', '.join(sorted(copied.left_out))}"))
    for warning in copied.warnings:
        lane.record(e.Warned(warning))
    if run.task.workspace.from_image:
        await _add_files_of(lane, image)
    await _set_up(lane, image, keep_files=True)


async def _add_files_of(lane: Lane, image: str) -> None:
    """Fill the workspace with what its mount would cover. Files that are already there win."""
    plan = replace(lane.scratch("setup", image, network=False), workspace=lane.workspace)
    covered = shlex.quote(await in_thread(lambda: lane.run.backend.sandbox(plan).workdir))
    aside = lane.run.task.sandbox.but(workdir=_SEED, user=None, mounts=())
    command = f"mkdir -p {covered} && cp -a ./. {covered}/ && cp -a {covered}/. ./"
    async with lane.throwaway(replace(plan, spec=aside)) as shell:
        outcome = await shell.run(command, after(_SEED_TIMEOUT), limit=4000)
        await shell.hand_over()
    if error := outcome.failure(_SEED_TIMEOUT):
        raise InputError(f"The image's {covered} could not be copied: {error}.\n{outcome.text}")


async def _set_up(lane: Lane, image: str, keep_files: bool) -> None:
    """Run `setup` in a sandbox of its own, so that only it has the network."""
    run = lane.run
    setup = lane.run.task.setup
    scorer = await scorers_image(lane)
    if setup is None:
        lane.record(e.SetupFinished(image, image, scorer))
        return
    lane.record(e.Busy("running setup"))
    plan = replace(
        lane.scratch("setup", image, setup.network), spec=run.task.sandbox.but(user=None)
    )
    # On the host, the paths that setup writes down must stay true.
    plan = replace(plan, workspace=lane.workspace) if keep_files else plan
    async with lane.throwaway(plan) as shell:
        if not keep_files:
            tree = run.state.snapshots[0].tree
            await run.with_store(lambda: check_out(run.store, tree, plan.workspace))
        outcome = await shell.run(setup.command, after(setup.timeout), limit=4000)
        await shell.hand_over()
        if error := outcome.failure(setup.timeout):
            is_again = run.state.setup or run.state.inherited
            remedy = _REPEATABLE if is_again else "Mend `setup`, and `run` again."
            raise InputError(f"setup failed: {error}. {remedy} Its output:\n{outcome.text}")
        base = await in_thread(shell.sandbox.save)
    lane.record(e.SetupFinished(image, base, scorer))


async def _warn_of_unmatched_patterns(lane: Lane) -> None:
    run = lane.run
    tree = lane.run.state.snapshots[0].tree
    score = run.task.score
    done = run.task.done
    for key, patterns, doubt in (
        ("score.editable", score and score.editable, "Is it a typo, or for the agent to create?"),
        ("score.protect", score and score.protect, "Is it a typo?"),
        ("done.editable", done and done.editable, "Is it a typo, or for the agent to create?"),
        ("done.protect", done and done.protect, "Is it a typo?"),
    ):
        for pattern in patterns or ():
            if not await in_thread(matches_anything, run.store, tree, pattern):
                lane.record(e.Warned(f"{key}: {pattern} matches nothing. {doubt}"))


async def _measure_the_start(lane: Lane) -> None:
    state = lane.run.state
    task = lane.run.task
    start = state.snapshots[0]
    if state.inherited and state.inherited.best:  # progress counts from the other run's best
        start = lane.record(e.SnapshotTaken(len(state.snapshots), state.inherited.best))
    # An unseen scorer stays out of the live sandbox until the agent has left it.
    if task.score and (task.score.visible or task.score.where != "live"):
        baseline = state.baseline
        if baseline is None or _stops_the_run(baseline, task.score):
            baseline = await scoring.score(lane, start, "baseline")
        if _stops_the_run(baseline, task.score):
            raise InputError(_explain_failed_baseline(baseline, task.score))
    if task.done and task.done.command:
        checked = await run_acceptance(lane, task.done, start)
        if checked.passed:
            raise InputError(
                "done already passes on the untouched workspace, so it cannot tell when the task "
                "is finished. Make it fail until the goal is met."
            )
        if checked.error in ("it exited with code 126", "it exited with code 127"):
            lane.record(e.Warned(f"done may be unable to run at all: {checked.output}"))


def _stops_the_run(baseline: e.Scored, score: Score) -> bool:
    # No work of the agent's will settle which of several numbers is the score.
    is_needed = score.baseline == "required" or baseline.error == SEVERAL_NUMBERS
    return is_needed and baseline.error is not None


def _explain_failed_baseline(baseline: e.Scored, score: Score) -> str:
    if baseline.error in (SEVERAL_NUMBERS, SEVERAL_LINES):
        numbers = (key for key, value in baseline.metrics.items() if type(value) in (int, float))
        example = shlex.quote(f"score.metric={next(numbers, 'eval.rmse')}")
        remedy = f"Name its key, as in --set {example}"
    else:
        keys = "score.file" if score.file else "score.pattern"
        remedy = (
            f"Mend score.command, score.metric or {keys}; or, if no score is expected yet, set "
            "score.baseline: optional"
        )
    reported = f" Its keys are {', '.join(baseline.metrics)}." if baseline.metrics else ""
    return (
        f"The untouched workspace could not be scored: {baseline.error}.{reported} {remedy}. "
        f"Then `run` again. The scorer printed:\n{baseline.output.strip() or '(nothing)'}"
    )


def _follow_model_change(lane: Lane) -> None:
    """Thinking is bound to its model, so another model gets a new thread without it."""
    threads = lane.state.instance.threads if lane.state.instance else {}
    for purpose, thread in list(threads.items()):
        if purpose in ("work", "note") and thread.model != lane.run.task.model.name:
            agent = lane.agent() if purpose == "work" else lane.keeper(purpose)
            agent.close_calls()
            agent.open_thread(thread.system, [*map(without_thinking, thread.messages)], "model")


async def take_over(lane: Lane, inherited: e.Inherited) -> None:
    """Go on with the other run's files and conversation. A strategy that resets does so at once."""
    run = lane.run
    if not run.state.instances:
        assert run.state.setup
        await rebuild(lane, inherited.tree, run.state.setup.base)
        lane.record(await opening.look_around(lane))
    instance = run.state.instances[0]
    if instance.wiped or instance.ended_by or instance.spent.steps:
        return
    if inherited.conversation and not instance.threads:
        lane.agent().take_over(inherited.conversation)
        lane.record(e.Noticed(opening.going_on(lane)))
    if instance.threads and run.task.reset.enabled:
        lane.record(e.Triggered("inherited"))
