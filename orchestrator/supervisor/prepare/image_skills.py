"""`sandbox.skills_dir`: takes a run's copy of the skills that are in its image."""

import io
import shlex
import tarfile
import tempfile
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.sandbox.base import Sandbox
from orchestrator.startup.skills import MOST_BYTES, SKILLS, copy_skills, find_skills
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.aio import in_thread


async def copy_image_skills(log: LaneLog, sandbox: Sandbox, folder: str) -> None:
    """Call it before any agent has worked there. One of the task's own `skills` wins its name."""
    archive = io.BytesIO()
    async with sandbox.stream(f"tar -chf - -C {shlex.quote(folder)} .") as stream:
        while archive.tell() <= MOST_BYTES and (data := await stream.read()):
            archive.write(data)
    if archive.tell() > MOST_BYTES:
        raise InputError(
            f"sandbox.skills_dir: {folder} holds over {MOST_BYTES >> 20} MiB. "
            "Name a smaller folder, or --set sandbox.skills_dir=null."
        )
    for problem in await in_thread(_unpack, archive, folder, log.folder.given(SKILLS)):
        log.record(e.Warned(f"sandbox.skills_dir: {problem}"))


def _unpack(archive: io.BytesIO, folder: str, target: Path) -> list[str]:
    """Returns what was wrong. A stranger's task is still worth running with a skill less."""
    problems = []
    archive.seek(0)
    with tempfile.TemporaryDirectory(dir=target.parent) as temporary:
        try:
            _extract_files(archive, Path(temporary))
        except (tarfile.TarError, KeyError):  # the second is a link to nothing
            return [
                f"{folder} could not be read in the sandbox, so the agent gets no skill from it."
            ]
        files = sorted(Path(temporary).glob("*/SKILL.md"))
        for file in files:
            try:
                if not (target / find_skills([file])[0].name).exists():
                    copy_skills([file], target)
            except InputError as error:
                problems.append(f"{error}. It is left out.".replace(temporary, folder))
    return problems if files else [f"no folder in {folder} has a SKILL.md."]


def _extract_files(archive: io.BytesIO, target: Path) -> None:
    """Only plain files, inside `target`. Tarfile's own filter needs Python 3.11.4."""
    with tarfile.open(fileobj=archive) as tar:
        for member in (member for member in tar if member.isreg() or member.islnk()):
            file = (target / member.name).resolve()
            if file.is_relative_to(target.resolve()) and (content := tar.extractfile(member)):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.read())
                file.chmod(member.mode & 0o755 | 0o600)
