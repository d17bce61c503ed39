"""The lessons in the stores that the runs' tasks name, and their review."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from starlette.responses import Response

from orchestrator.errors import InputError
from orchestrator.journal.folder import all_runs
from orchestrator.lessons.lesson import Lesson
from orchestrator.lessons.similar import similar_lessons
from orchestrator.lessons.store import LessonStore
from orchestrator.serve.actions import Answer, Form
from orchestrator.serve.glance import LiveListing
from orchestrator.serve.live_page import TEMPLATES, LivePage, fragment


@dataclass(frozen=True)
class StoreView:
    """One store's lessons, and what could not be read of it."""

    path: Path
    lessons: list[Lesson]
    problems: list[str]


class LessonPages:
    """Only a store that a run names can be read or changed, whatever path a request gives."""

    def __init__(self, runs_dir: Path, listing: LiveListing) -> None:
        self._runs_dir = runs_dir
        self._listing = listing

    def page(self, have: str | None) -> Response:
        page = LivePage(have)
        stores = [_view(path) for path in self._paths()]
        return page.response(page.render(TEMPLATES / "lessons.html", stores=stores))

    def approval_dialog(self, form: Form) -> Response:
        contents = self._store(form).read()
        lesson = contents.find(form.lesson)
        similar = similar_lessons(lesson, contents.lessons)
        return fragment("dialogs/approve-lesson.html", form=form, lesson=lesson, similar=similar)

    def approve(self, form: Form) -> Answer:
        lesson = self._store(form).approve(form.lesson, form.supersedes)
        return Answer(f"{lesson.id} is approved. Runs that start from now on will read it.")

    def retire(self, form: Form) -> Answer:
        lesson = self._store(form).retire(form.lesson)
        return Answer(f"{lesson.id} is retired. No run that starts from now on will read it.")

    def _store(self, form: Form) -> LessonStore:
        if Path(form.store) not in self._paths():
            raise InputError(f"No run in {self._runs_dir} has the lesson store {form.store!r}.")
        return LessonStore(Path(form.store))

    def _paths(self) -> list[Path]:
        found = set()
        for folder in all_runs(self._runs_dir):
            with suppress(InputError, OSError):
                if not folder.comparison:  # whose runs read a frozen copy
                    found.add(self._listing.summary_of(folder).lesson_store)
        return sorted(Path(path) for path in found if path)


def _view(path: Path) -> StoreView:
    try:
        contents = LessonStore(path).read()
    except InputError as error:
        return StoreView(path, [], [str(error)])
    return StoreView(path, contents.lessons, contents.skipped)
