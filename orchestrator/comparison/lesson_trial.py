"""`lessons trial`: a comparison with an arm for each lesson, and a control with none of them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan.build import CompareRequest
from orchestrator.comparison.plan.freeze import frozen_lessons
from orchestrator.comparison.results.verdict import verdicts
from orchestrator.comparison.run import Conclusion
from orchestrator.comparison.stats.contrasts import Finding
from orchestrator.errors import InputError
from orchestrator.journal.redaction import Redactor, secrets_of
from orchestrator.lessons.lesson import Lesson, LessonTrial, today
from orchestrator.lessons.select import choose_lessons
from orchestrator.lessons.store import LessonStore
from orchestrator.support.text import first_few
from orchestrator.task.load.loader import load_task
from orchestrator.task.schema import Task

_CONTROL = "without"
_WITH = "with-"
_MOST_UNNAMED = 5
_VERDICTS: dict[Finding, Literal["won", "lost", "undecided"]] = {
    "better": "won",
    "worse": "lost",
    "cannot_tell": "undecided",
}


@dataclass(frozen=True)
class TrialPlan:
    """The comparison to run, and the store in which to record its verdicts."""

    request: CompareRequest
    store: LessonStore


def plan_trial(request: CompareRequest, names: Sequence[str]) -> TrialPlan:
    """With no `names`, every lesson in the task's scope is tried. Raises InputError."""
    task = load_task(request.tasks[0], request.sets, default_sandbox=request.settings.sandbox)
    spec = task.lessons
    if spec is None:
        raise InputError(
            f"The task {task.name} has no store of lessons. "
            "Add `lessons: {store: ./lessons}` to it, or give --store."
        )
    store = LessonStore(spec.store)
    contents = store.read()
    ids = sorted({contents.find(name).id for name in names})
    name = request.name or _usual_name(task, ids, request.rehearse)
    folder = ComparisonFolder(request.settings.runs_dir / name)
    if not ids and folder.plan.exists() and not request.rehearse:
        # The store may have changed since, and the same command must go on with the same arms.
        ids = [arm.removeprefix(_WITH) for arm in folder.read().challengers]
    ids = ids or _all_in_scope(task, contents.lessons)

    def reading(*included: str) -> dict[str, tuple[str, ...]]:
        return {
            "include": (*(each for each in spec.include if each not in ids), *included),
            "exclude": tuple(each for each in (*spec.exclude, *ids) if each not in included),
        }

    for tried in contents.files.keys() & ids:
        chosen = choose_lessons(spec.but(**reading(tried)), task.name)
        if all(lesson.id != tried for lesson in chosen.lessons):
            raise InputError(f"{tried} does not fit lessons.max_tokens. Raise that, or shorten it.")
    keys = {f"{_WITH}{each}": reading(each) for each in ids} | {_CONTROL: reading()}
    arms = {arm: {"lessons": {k: [*v] for k, v in own.items()}} for arm, own in keys.items()}
    return TrialPlan(replace(request, name=name, own_arms=(arms, _CONTROL)), store)


def record_verdicts(conclusion: Conclusion, store: LessonStore) -> Iterator[str]:
    """Of the arms that have finished. Yields a sentence for each."""
    results = conclusion.results
    plan = results.plan
    if plan.rehearsal:
        return
    planned_task = plan.tasks[0]
    redactor = Redactor(secrets_of(planned_task.task()))
    for contrast, summary in zip(results.contrasts, verdicts(results), strict=True):
        if not (results.is_complete or contrast.stopped):
            continue
        name = contrast.arm.removeprefix(_WITH)
        frozen = frozen_lessons(conclusion.folder.frozen / planned_task.name, contrast.arm)
        trial = LessonTrial(
            comparison=plan.name, date=today(), verdict=_VERDICTS[contrast.finding], summary=summary
        )
        try:
            if frozen.read().find(name).text != redactor.redact(store.read().find(name).text):
                raise InputError("Its text has changed since. Try it again with a new --name.")
            lesson = store.record_trial(name, trial)
        except InputError as error:
            yield f"The verdict on {name} was not recorded. {error}"
        else:
            yield f"The verdict on {name} is recorded: {trial.verdict}. Its state: {lesson.state}."


def _usual_name(task: Task, ids: Sequence[str], rehearse: bool) -> str:
    which = [hashlib.sha256(" ".join(ids).encode()).hexdigest()[:6]] if len(ids) > 1 else ids
    return "-".join([task.name, "trial", *which, *["rehearsal"] * rehearse])


def _all_in_scope(task: Task, lessons: Sequence[Lesson]) -> list[str]:
    ids = [
        lesson.id
        for lesson in lessons
        if lesson.applies_to(task.name) and (lesson.is_read or lesson.awaits_review)
    ]
    if not ids:
        raise InputError(
            f"The store has no candidate or approved lesson for {task.name}. "
            "Add one with `orchestrate lessons add`."
        )
    if len(ids) > _MOST_UNNAMED:
        raise InputError(
            f"{len(ids)} lessons apply to {task.name}, and each would need its own runs. "
            f"Name the ones to try: {first_few(ids)}."
        )
    return ids
