"""`--from`: the stuck runs that a paired comparison goes on from."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.comparison.plan.freeze import digests
from orchestrator.comparison.plan.model import PlannedTask, StartPoint
from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder, find_run
from orchestrator.journal.points import find_run_and_point
from orchestrator.journal.reader import replay
from orchestrator.messages import Conversation
from orchestrator.snapshots.points import find_whole_point
from orchestrator.startup import preflight
from orchestrator.startup.inherit import inheritance_from, refuse_rehearsal
from orchestrator.task.load.loader import differences
from orchestrator.task.schema import Task

# These leave a score's meaning as it was. Hidden folders are compared by what they hold.
_HARMLESS = ("score.target", "score.confirm", "score.min_gain", "score.exclusive", "score.hidden")


def find_starts(
    written: Sequence[str], planned_tasks: Sequence[PlannedTask], runs_dir: Path, rehearse: bool
) -> dict[str, list[StartPoint]]:
    """Each task's starts: the runs that had its goal and its score. Raises InputError."""
    starts: dict[str, list[StartPoint]] = {planned_task.name: [] for planned_task in planned_tasks}
    for text in written:
        source, point = _run_and_point(text, runs_dir)
        state = replay(source.journal)
        refuse_rehearsal(source, state, rehearse)
        snapshot = find_whole_point(source, state, point).snapshot
        inherited = inheritance_from(source, snapshot)
        # An arm may go on with the conversation, which knows only the goal of its time.
        theirs = state.task.but(goal=state.goal_at(state.snapshots[snapshot].seq))
        misfits = {each.name: _misfit(each.task(), source, theirs) for each in planned_tasks}
        if all(misfits.values()):
            found = ", ".join(f"{key} in {name}" for name, key in misfits.items())
            remedy = f"Use the goal and score in {source.task}."
            if theirs.goal != state.task.goal:
                remedy = "Its goal was changed after this point: use the goal that it had then."
            raise InputError(
                f"{source.name} had another goal or score (see {found}), so its results would not "
                f"be comparable. {remedy}"
            )
        for planned_task in (each for each in planned_tasks if not misfits[each.name]):
            _check_arms_can_take_over(planned_task, inherited.conversation)
            its_own = starts[planned_task.name]
            if any((s.run, s.snapshot) == (str(source.path), snapshot) for s in its_own):
                raise InputError(f"--from gives {source.name}@{snapshot} twice. Keep one.")
            its_own.append(StartPoint(text, str(source.path), snapshot))
    if written and (idle := [name for name in starts if not starts[name]]):
        raise InputError(f"No --from is a run of {idle[0]}. Add one, or leave that task out.")
    return starts


def _run_and_point(text: str, runs_dir: Path) -> tuple[RunFolder, str | None]:
    """Here `a@6` has always been a snapshot of `a`, even beside a run that is named `a@6`."""
    if numbered := re.fullmatch(r"(.+)@([0-9]{1,9})", text):
        with suppress(InputError):
            return find_run(numbered[1], runs_dir), numbered[2]
    return find_run_and_point(text, runs_dir)


def _check_arms_can_take_over(planned_task: PlannedTask, conversation: Conversation | None) -> None:
    for arm in planned_task.arms:
        try:
            preflight.check_inheritance(planned_task.task(arm), conversation)
        except InputError as error:
            raise InputError(f"In the arm {arm}: {error}") from None


def _misfit(task: Task, source: RunFolder, theirs: Task) -> str | None:
    """The first key in which the goal or the score differs."""
    for key in differences(theirs, task):
        is_scored = key.partition(".")[0] in ("goal", "score") or key == "snapshots.exclude"
        if is_scored and key not in _HARMLESS:
            return key
    grader = task.hidden_folders.get("score")
    is_same = (digests(grader) if grader else {}) == digests(source.given("score"))
    return None if is_same else "score.hidden"
