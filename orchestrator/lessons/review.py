"""What awaits a person's review in a run's store, for the report, the webhook and the summary."""

from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal.status import Status
from orchestrator.lessons.lesson import Lesson
from orchestrator.lessons.store import LessonStore
from orchestrator.support.text import plural


def awaiting_review(status: Status) -> list[Lesson]:
    """As the store stands now, so with the candidates of other runs too."""
    if status.lessons and status.lessons.store:
        with suppress(InputError):  # the run has warned of it
            lessons = LessonStore(Path(status.lessons.store)).read().lessons
            return [lesson for lesson in lessons if lesson.awaits_review]
    return []


def awaiting_in_words(count: int) -> str:
    return f"{plural(count, 'lesson')} {'awaits' if count == 1 else 'await'} review"
