"""Chooses the lessons that a run is told, and puts them into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from orchestrator.errors import InputError
from orchestrator.journal.state.thread import BYTES_PER_TOKEN
from orchestrator.lessons.lesson import EVERY_TASK, Lesson
from orchestrator.lessons.store import LessonStore
from orchestrator.support.templates import message
from orchestrator.support.text import first_few, size
from orchestrator.task.sections.lessons import LessonsSpec


@dataclass
class ChosenLessons:
    """What a run would read now, and what a person should know about that."""

    lessons: list[Lesson] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def choose_lessons(spec: LessonsSpec, task: str) -> ChosenLessons:
    """Each is taken whole or not at all, until `max_tokens` is used up."""
    try:
        contents = LessonStore(spec.store).read()
    except InputError as error:
        return ChosenLessons(warnings=[f"No lesson is read. {error}"])
    chosen = ChosenLessons(warnings=[f"A lesson was skipped: {why}" for why in contents.skipped])
    if unknown := sorted({*spec.include, *spec.exclude} - contents.files.keys()):
        chosen.warnings.append(f"The store of lessons has no {first_few(unknown)}.")
    wanted = [
        lesson
        for lesson in contents.lessons
        if lesson.id in spec.include
        or (lesson.is_read and lesson.applies_to(task) and lesson.id not in spec.exclude)
    ]
    room = spec.max_tokens * BYTES_PER_TOKEN
    left_out = []
    for lesson in sorted(wanted, key=lambda each: _rank(each, spec), reverse=True):
        if (needed := size(_entry(lesson.as_data())) + 2) <= room:
            room -= needed
            chosen.lessons.append(lesson)
        else:
            left_out.append(lesson.id)
    if left_out:
        chosen.warnings.append(
            f"These do not fit lessons.max_tokens, and are not read: {first_few(left_out)}. "
            "Raise it, or retire some."
        )
    return chosen


def lessons_in_words(lessons: Sequence[Mapping[str, Any]]) -> str:
    """The part of an instance's first message that holds them. Empty if there are none."""
    entries = [_entry(lesson) for lesson in lessons]
    return message("lessons", "section", entries=entries) if entries else ""


def _entry(lesson: Mapping[str, Any]) -> str:
    return message("lessons", "entry", lesson=lesson, lines=lesson["text"].splitlines())


def _rank(lesson: Lesson, spec: LessonsSpec) -> tuple[bool, bool, bool, date]:
    has_won = any(trial.verdict == "won" for trial in lesson.trials)
    is_specific = EVERY_TASK not in lesson.scope
    return lesson.id in spec.include, has_won, is_specific, lesson.verified or date.min
