"""The lessons in the stores that the runs' tasks name, and their review."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from starlette.responses import Response

from orchestrator.errors import InputError
from orchestrator.journal.folder import all_runs
from orchestrator.lessons.lesson import Lesson, today
from orchestrator.lessons.similar import similar_lessons
from orchestrator.lessons.store import LessonStore
from orchestrator.serve.actions import Answer, Form
from orchestrator.serve.listing import LiveListing
from orchestrator.serve.live_page import TEMPLATES, LivePage, PartCache, fragment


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
        self._parts: PartCache = {}

    def page(self, have: str | None) -> Response:
        paths = self._paths()
        version = [(path, store_version(path)) for path in paths]
        page = LivePage(have, self._parts, depends_on=[version])
        if page.is_current(version):
            return page.response(b"")
        stores = [_view(path) for path in paths]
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


def store_version(path: Path) -> object:
    """It differs whenever what the store shows may, and is far quicker to get than that."""
    with suppress(OSError), os.scandir(path) as files:
        return today(), {(x.name, x.inode(), x.stat().st_mtime_ns) for x in files if x.is_file()}
    return None


def _view(path: Path) -> StoreView:
    try:
        contents = LessonStore(path).read()
    except InputError as error:
        return StoreView(path, [], [str(error)])
    return StoreView(path, contents.lessons, contents.skipped)
