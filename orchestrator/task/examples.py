"""The example tasks that come with the package, for `init --example`."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.support.resources import shipped
from orchestrator.support.text import one_line

_TASK = "task.yaml"
_SHARED_GRADER = "hidden: ../grader"  # the open problems have one grader between them


@dataclass(frozen=True)
class Example:
    """A folder with a task file, the workspace that it starts from, and a grader."""

    folder: Path

    @property
    def summary(self) -> str:
        """The comment on the first line of its task file."""
        return self._task_text().splitlines()[0].removeprefix("# ")

    def copy_to(self, target: Path) -> Path:
        """Make a copy that needs nothing outside `target`, and return its task file."""
        text = self._task_text()
        grader = (self.folder.parent if _SHARED_GRADER in text else self.folder) / "grader"
        folders = (self.folder / "workspace", grader)
        try:
            for name in (_TASK, *(folder.name for folder in folders)):
                if (target / name).exists() or (target / name).is_symlink():
                    raise InputError(
                        f"{target / name} already exists, so nothing was copied. "
                        "Give another folder."
                    )
            for folder in folders:
                _copy_contents(folder, target / folder.name)
            (target / _TASK).write_text(text.replace(_SHARED_GRADER, "hidden: ./grader"), "utf-8")
        except OSError as error:
            raise InputError(
                f"The example cannot be copied to {target} ({error.strerror}). Give another folder."
            ) from None
        return target / _TASK

    def _task_text(self) -> str:
        return (self.folder / _TASK).read_text("utf-8")


def examples() -> dict[str, Example]:
    """By name."""
    root = shipped("examples")
    files = [*sorted(root.glob(f"*/{_TASK}")), *sorted(root.glob(f"open/*/{_TASK}"))]
    return {file.parent.name: Example(file.parent) for file in files}


def find_example(name: str) -> Example:
    """Raises InputError."""
    known = examples()
    if name not in known:
        raise InputError(
            f"There is no example called {one_line(name)!r}. Choose one of: {', '.join(known)}. "
            "`orchestrate init --list-examples` describes them."
        )
    return known[name]


def _copy_contents(source: Path, target: Path) -> None:
    """Unlike copytree, this leaves permissions behind: an installed package may be read-only."""
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.is_file():
            shutil.copyfile(entry, target / entry.name)
        elif entry.name != "__pycache__":  # installers compile every Python file that they find
            _copy_contents(entry, target / entry.name)
