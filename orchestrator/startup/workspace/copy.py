"""Makes a run's copies of the user's workspace and graders, which are only ever read."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.startup.workspace.files import Copied, copy_folder, copy_grader
from orchestrator.startup.workspace.git import GitError, clone, git
from orchestrator.startup.workspace.warnings import symlink_warnings
from orchestrator.support.text import one_line
from orchestrator.task.schema import Task
from orchestrator.task.sections.sandbox.spec import SandboxSpec, Workspace
from orchestrator.task.sections.types import is_url

_IDENTITY = ("-c", "user.name=orchestrate", "-c", "user.email=supervisor@orchestrate.invalid")
# This machine may have no git-lfs.
_WITHOUT_LFS = (
    *("-c", "filter.lfs.clean=", "-c", "filter.lfs.process="),
    *("-c", "filter.lfs.required=false"),
)


def copy_workspace(
    spec: Workspace, target: Path, graders: Sequence[Path], sandbox: SandboxSpec | None = None
) -> Copied:
    """`target` is in a run's folder. Neither the runs folder nor `graders` is copied.

    A symlink into one of the mounts of `sandbox` gets no warning.
    """
    hidden = {path.resolve() for path in graders}
    if spec.source is None:
        target.mkdir(parents=True)
        copied = Copied()
    elif is_url(spec.source):
        with tempfile.TemporaryDirectory(dir=target.parent) as temporary:
            cloned = Path(temporary).resolve()
            clone(spec.source, cloned)
            copied = copy_folder(cloned, target, spec.exclude, hidden)
    else:
        copied = copy_folder(Path(spec.source).resolve(), target, spec.exclude, hidden)
    copied.warnings += symlink_warnings(target, copied.links, sandbox or SandboxSpec())
    if not shutil.which("git"):
        copied.warnings.append(
            "git is not installed here, so the workspace has no git history and no first commit. "
            "Install git to give it those."
        )
    elif not spec.from_image:  # its files are still to come, and get no history that they lacked
        copied.commit = _head(target)
        if copied.commit is None:
            copied.warnings += _commit_everything(target)
    return copied


def copy_graders(task: Task, target: Path) -> None:
    """Each `hidden` folder goes in `target`, under the name of its check."""
    for name, grader in task.hidden_folders.items():
        if target.resolve().is_relative_to(grader.resolve()):
            raise InputError(
                f"{name}.hidden ({grader}) holds the runs folder. Give the grader a folder of its "
                "own, or use --runs-dir."
            )
        try:
            copy_grader(grader.resolve(), target / name)
        except shutil.Error as error:
            raise InputError(f"{name}.hidden cannot be copied: {error.args[0][0][2]}") from None


def _head(folder: Path) -> str | None:
    return git(folder, "--git-dir=.git", "rev-parse", "--verify", "HEAD", check=False) or None


def _commit_everything(folder: Path) -> list[str]:
    """Make the first commit. Returns a warning if it lacks files that are not ignored."""
    warnings = []
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    try:
        git(folder, *_WITHOUT_LFS, "add", "--all", "--ignore-errors")
    except GitError as error:
        warnings.append(
            "The first commit lacks some files, so the agent's `git clean` could delete them. "
            "Rename them, or add them to workspace.exclude. git said: "
            + one_line(str(error).partition(": ")[2], 300)
        )
    message = ("-m", "The workspace as it was given")
    git(folder, *_IDENTITY, *_WITHOUT_LFS, "commit", "--quiet", "--allow-empty", *message)
    return warnings
