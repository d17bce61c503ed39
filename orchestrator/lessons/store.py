"""A folder of lessons. Only code and people change it, and each change replaces one whole file."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import ValidationError

from orchestrator.errors import InputError
from orchestrator.lessons.file import MOST_BYTES, as_markdown, edited, invalid, read_lesson
from orchestrator.lessons.lesson import LIFETIME, Lesson, LessonTrial, new_candidate, today
from orchestrator.settings import secrets
from orchestrator.support.files import sync_folder, write_whole
from orchestrator.support.text import first_few, printable, size


@dataclass(frozen=True)
class StoreContents:
    """What a store held when it was read."""

    lessons: list[Lesson]  # by id
    files: dict[str, Path]  # the file of each id
    skipped: list[str]  # for each file that could not be read, its name and why

    def find(self, name: str) -> Lesson:
        """By its id, or by a start of it that no other has. Raises InputError."""
        found = [lesson for lesson in self.lessons if lesson.id == name]
        found = found or [lesson for lesson in self.lessons if name and lesson.id.startswith(name)]
        if len(found) == 1:
            return found[0]
        if found:
            ids = first_few([lesson.id for lesson in found])
            raise InputError(f"{name!r} could be any of {ids}. Give the whole id.")
        unread = "".join(f"\nThis file was skipped: {why}" for why in self.skipped)
        raise InputError(
            f"There is no lesson {name!r} in this store. "
            f"`orchestrate lessons list` shows the ids.{unread}"
        )


@dataclass(frozen=True)
class LessonStore:
    """Reads and changes the lessons in a folder. Every method may raise InputError."""

    path: Path

    def read(self) -> StoreContents:
        """A folder that is not there yet is an empty store."""
        lessons: dict[str, Lesson] = {}
        files: dict[str, Path] = {}
        skipped = []
        repeated = set()
        for file in self._files():
            try:
                lesson = read_lesson(file)
            except InputError as error:
                skipped.append(str(error))
                continue
            if (first := files.setdefault(lesson.id, file)) != file:
                # The two may differ in state, and a guess could bring back a retired lesson.
                skipped.append(f"{first} and {file} have the same id, {lesson.id}; change one")
                repeated.add(lesson.id)
            lessons[lesson.id] = lesson
        return StoreContents(
            [lessons[i] for i in sorted(lessons.keys() - repeated)], files, skipped
        )

    def add(self, *lessons: Lesson) -> None:
        """One whose id is already there is left as it is, so this is safe to repeat."""
        with self._locked(create=True) as contents:
            for lesson in lessons:
                file = self.path / f"{lesson.id}.md"
                if lesson.id not in contents.files and not file.exists():
                    write_whole(file, as_markdown(lesson).encode())

    def add_by_hand(self, text: str, **fields: object) -> Lesson:
        """A person's own candidate, as it then stands in the store: it may have been there."""
        if any(secret in text for secret in secrets()):
            raise InputError("The text holds one of your API keys. Remove it.")
        if size(text) > MOST_BYTES // 2:
            raise InputError("The text is too long for a lesson. Give long material as a skill.")
        try:
            lesson = new_candidate(printable(text).strip(), **fields)
        except ValidationError as error:
            raise invalid("the lesson", error) from None
        self.add(lesson)
        return self.read().find(lesson.id)

    def approve(self, name: str, supersedes: Sequence[str] = (), **changes: object) -> Lesson:
        """`changes` may set its `scope` and `expires`. The lessons it supersedes are retired."""
        with self._locked() as contents:
            lesson = contents.find(name)
            replaced = [contents.find(other) for other in supersedes]
            if lesson in replaced:
                raise InputError(f"{lesson.id} cannot supersede itself. Name another lesson.")
            renewed = {"expires": today() + LIFETIME} if lesson.is_expired else {}
            approved = {"state": "approved", "verified": today(), "reason": None}
            lesson = _change(contents, lesson, approved | renewed | changes)
            for old in replaced:
                _change(contents, old, {"state": "retired", "reason": f"superseded by {lesson.id}"})
            return lesson

    def retire(self, name: str, reason: str | None = None) -> Lesson:
        """This is also how a candidate is rejected."""
        with self._locked() as contents:
            lesson = contents.find(name)
            return _change(
                contents, lesson, {"state": "retired", "reason": reason or lesson.reason}
            )

    def record_trial(self, name: str, trial: LessonTrial) -> Lesson:
        """A loss retires the lesson, and a win renews it. Only a person approves one."""
        with self._locked() as contents:
            lesson = contents.find(name)
            if any(trial == old.but(date=trial.date) for old in lesson.trials):
                return lesson
            others = [old for old in lesson.trials if old.comparison != trial.comparison]
            changes: dict[str, object] = {"trials": [*others, trial]}
            if trial.verdict == "lost":
                changes |= {"state": "retired", "reason": f"lost the trial {trial.comparison}"}
            elif trial.verdict == "won":
                changes |= {"verified": today(), "expires": _renewed(lesson.expires)}
            return _change(contents, lesson, changes)

    def _files(self) -> list[Path]:
        try:
            names = sorted(os.listdir(self.path))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise self._unusable("read", error) from None
        return [
            self.path / name
            for name in names
            if name.lower().endswith(".md") and name.lower() != "readme.md"
            if not name.startswith(".") and (self.path / name).is_file()
        ]

    @contextmanager
    def _locked(self, create: bool = False) -> Iterator[StoreContents]:
        """The lock is on the folder itself, so that git sees no file of ours."""
        try:
            if create:
                self.path.mkdir(parents=True, exist_ok=True)
            elif not self.path.exists():
                raise InputError(f"There is no store of lessons at {self.path}. Is --store right?")
            descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
            try:
                with suppress(OSError):  # NFS locks no folder. New lessons are safe even so.
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield self.read()
                sync_folder(self.path)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise self._unusable("written", error) from None

    def _unusable(self, how: str, error: OSError) -> InputError:
        return InputError(
            f"The lesson store {self.path} cannot be {how} ({error.strerror}). "
            "Check that it is a folder, and its permissions."
        )


def _renewed(expires: date | None) -> date | None:
    return expires and max(expires, today() + LIFETIME)


def _change(contents: StoreContents, lesson: Lesson, changes: dict[str, object]) -> Lesson:
    try:
        changed = Lesson.model_validate(dict(lesson) | changes)
    except ValidationError as error:
        raise invalid(lesson.id, error) from None
    file = contents.files[lesson.id].resolve()
    write_whole(file, edited(file, changed, changes).encode())
    return changed
