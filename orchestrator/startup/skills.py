"""`skills`: finds the folders that follow the SKILL.md convention, and copies them for a run."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.startup.workspace.files import is_private
from orchestrator.task.load.problems import Problems, refusal
from orchestrator.task.schema import Task
from orchestrator.task.sections.types import ValueOrigin
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.limits import MAX_FILE_BYTES
from orchestrator.task.yaml.read import read_value

SKILLS = "skills"  # the folder's name in a run, and in its sandbox
_FILE = "SKILL.md"
MOST_BYTES = 100 << 20  # they are copied for every instance
_MOST_FILES = 10_000
_LONGEST_DESCRIPTION = 4096  # the convention says 1,024, and published skills pass that
_EXAMPLE = "a line `---`, then `name: ...` and `description: ...`, then another `---`"


@dataclass(frozen=True)
class Skill:
    """One skill: what an agent is told of it, and its SKILL.md on this machine."""

    name: str
    description: str
    file: Path


def find_skills(paths: Sequence[Path]) -> list[Skill]:
    """Each path is a skill or a folder of skills. Raises InputError."""
    found: dict[str, Skill] = {}
    for file in (file for path in paths for file in _skill_files(path)):
        skill = _read_skill(file)
        first = found.setdefault(skill.name.lower(), skill)
        if not first.file.samefile(file):
            raise InputError(
                f"Two skills are named {skill.name}: {first.file} and {file}. Rename one of them."
            )
    return sorted(found.values(), key=lambda skill: skill.name)


def check_skills(task: Task) -> None:
    """Raises InputError."""
    files = [file for skill in find_skills(task.skills) for file in _files_of(skill.file.parent)]
    if sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise InputError(
            f"The skills hold over {MOST_BYTES >> 20} MiB. Put large files in sandbox.mounts."
        )
    for name, hidden in task.hidden_folders.items():
        if shown := next((f for f in files if f.resolve().is_relative_to(hidden.resolve())), None):
            raise InputError(
                f"{shown} is in both a skill and {name}.hidden, so the agent could read it. "
                "Give each a folder of its own."
            )


def copy_skills(paths: Sequence[Path], target: Path) -> None:
    """Each goes in a folder with its own name, readable by whoever runs the sandbox's commands."""
    for skill in find_skills(paths):
        for file in _files_of(skill.file.parent):
            inside = _FILE if file == skill.file else file.relative_to(skill.file.parent)
            copy = target / skill.name / inside
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            copy.chmod(0o755 if file.stat().st_mode & stat.S_IXUSR else 0o644)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)


def _skill_files(path: Path) -> list[Path]:
    if path.is_file() and path.name.lower() == _FILE.lower():
        return [path]
    for depth in ("", "*/", "*/*/"):  # a repository of skills often has them under skills/
        if found := sorted(path.glob(f"{depth}[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")):
            return found
    raise InputError(
        f"skills: there is no {_FILE} in {path}, nor in the folders inside it. "
        f"Name a folder that has one, which begins with {_EXAMPLE}."
    )


def _files_of(folder: Path) -> Iterator[Path]:
    """Links are followed, since their targets are not in the sandbox."""
    seen = 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [n for n in folders if n != ".git" and not is_private(Path(parent, n))]
        if (seen := seen + len(folders) + len(names)) > _MOST_FILES:
            raise InputError(
                f"The skill {folder} has over {_MOST_FILES:,} files. Give it a folder of its own."
            )
        for file in (Path(parent, name) for name in names if name != ".git"):
            if file.is_file() and not is_private(file):
                if not os.access(file, os.R_OK):
                    raise InputError(f"{file} cannot be read. Check its permissions.")
                yield file


def _read_skill(file: Path) -> Skill:
    text = read_text(file, MAX_FILE_BYTES)
    header = re.match(r"\s*---[^\S\n]*\n(.*?)^---[^\S\n]*$", text, re.DOTALL | re.MULTILINE)
    description = _field(header[1], "description", file) if header else ""
    if not (header and description):
        raise refusal(str(file), (), f"this has no description; begin it with {_EXAMPLE}")
    if len(description) > _LONGEST_DESCRIPTION:
        raise refusal(
            str(file),
            (),
            "its description is sent with every request, and is longer than "
            f"{_LONGEST_DESCRIPTION:,} characters; move the details below the second `---`",
        )
    written = _field(header[1], "name", file) or file.absolute().parent.name
    return Skill(re.sub(r"[^\w-]+", "-", written)[:64], description, file)


def _field(header: str, key: str, file: Path) -> str:
    """Plain text is taken as it stands: in published skills it often has `: `, unlike YAML."""
    found = re.search(rf"^{key}[^\S\n]*:(.*(?:\n(?:[^\S\n].*)?$)*)", header, re.MULTILINE)
    value = found[1].strip() if found else ""
    if value.startswith(('"', "'", "|", ">")):
        problems = Problems()
        value = read_value(value, ValueOrigin(str(file), file.parent), (key,), problems)
        problems.raise_if_any()
    return " ".join(str(value or "").split())
