"""Measures the untouched workspace, and refuses a task whose checks cannot guide an agent."""

import shlex
from collections.abc import Sequence

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.startup.inherit import thinned_warning
from orchestrator.supervisor.checks.acceptance import AcceptanceCheck
from orchestrator.supervisor.checks.parse_score.fields import SEVERAL_LINES, SEVERAL_NUMBERS
from orchestrator.supervisor.checks.scorer import Scorer
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.task.importers.pytest_project import READ_BY_PYTEST
from orchestrator.task.sections.checks import Score

_CANNOT_RUN = (126, 127)  # a shell's exit codes


async def warn_of_unmatched_patterns(log: LaneLog, snapshots: Snapshots) -> None:
    score = log.task.score
    done = log.task.done
    for key, patterns, doubt in (
        ("score.editable", score and score.editable, "Is it a typo, or for the agent to create?"),
        ("score.protect", score and score.protect, "Is it a typo?"),
        ("done.editable", done and done.editable, "Is it a typo, or for the agent to create?"),
        ("done.protect", done and done.protect, "Is it a typo?"),
    ):
        for pattern in patterns or ():
            is_precaution = key.endswith("protect") and pattern in READ_BY_PYTEST
            if not is_precaution and not await snapshots.matches_anything(log.first_tree, pattern):
                log.record(e.Warned(f"{key}: {pattern} matches nothing. {doubt}"))


async def measure_baseline(
    sandbox: LaneSandbox, scorer: Scorer, acceptance: AcceptanceCheck, snapshots: Snapshots
) -> None:
    """Raises InputError."""
    log = sandbox.log
    state = log.run_state
    task = log.task
    start = state.starting_snapshot
    assert start
    if state.inherited and state.inherited.best:  # progress counts from the other run's best
        tree, missing = await snapshots.without_missing(state.inherited.best)
        if missing:
            log.record(e.Warned(thinned_warning("The other run's best attempt", missing)))
        start = log.record(e.SnapshotTaken(len(state.snapshots), tree))
        if any(check and check.where in ("live", "separate") for check in (task.score, task.done)):
            await sandbox.rebuild(tree, log.base_image)  # those read the sandbox, not a snapshot
    # An unseen scorer stays out of the live sandbox until the agent has left it.
    if task.score and (task.score.visible or task.score.where != "live"):
        baseline = state.baseline
        if baseline is None or _stops_the_run(baseline, task.score):
            baseline = await scorer.score(start, "baseline")
        if _stops_the_run(baseline, task.score):
            why = _explain_failed_baseline(baseline, task.score, task.snapshots.exclude)
            raise InputError(_of_parents_files(state) + why)
    if task.done and task.done.command:
        checked = await acceptance.run(task.done, start)
        if checked.passed:
            raise InputError(
                _of_parents_files(state)
                + "done already passes on the untouched workspace, so it cannot tell when the task "
                "is finished. Make it fail until the goal is met."
            )
        if checked.exit_code in _CANNOT_RUN:
            log.record(e.Warned(f"done may be unable to run at all: {checked.output}"))


def _of_parents_files(state: RunState) -> str:
    if not (state.parent and state.inherited and state.inherited.is_merged):
        return ""
    return f"This run starts from {state.parent.label}, and another point of that run may do. "


def _stops_the_run(baseline: e.Scored, score: Score) -> bool:
    # No work of the agent's will settle which of several numbers is the score.
    is_needed = score.baseline == "required" or baseline.error == SEVERAL_NUMBERS
    return is_needed and baseline.error is not None


def _explain_failed_baseline(baseline: e.Scored, score: Score, excluded: Sequence[str]) -> str:
    if baseline.error in (SEVERAL_NUMBERS, SEVERAL_LINES):
        numbers = (key for key, value in baseline.metrics.items() if type(value) in (int, float))
        example = shlex.quote(f"score.metric={next(numbers, 'eval.rmse')}")
        remedy = f"Name its key, as in --set {example}"
    else:
        if str(baseline.error).startswith("it exited with code"):  # so its output was not read
            fix = "Fix score.command, or install what it needs in `setup`"
        else:
            fix = f"Fix score.command, score.metric or score.{'file' if score.file else 'pattern'}"
        remedy = f"{fix}; or, if no score is expected yet, set score.baseline: optional"
    reported = f" Its keys are {', '.join(baseline.metrics)}." if baseline.metrics else ""
    if excluded and score.where in ("clean", "copy"):
        reported += f" The scorer does not get what is in snapshots.exclude: {', '.join(excluded)}."
    return (
        f"The untouched workspace could not be scored: {baseline.error}.{reported} {remedy}. "
        f"Then `run` again. The scorer printed:\n{baseline.output.strip() or '(nothing)'}"
    )
