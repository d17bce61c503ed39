"""Makes a run's copies of the user's workspace and graders, which are only ever read."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.files import remove
from orchestrator.journal.folder import COMPARISON
from orchestrator.snapshots.trees import descend, split
from orchestrator.task.sandbox_keys import Workspace
from orchestrator.task.schema import Task
from orchestrator.task.values import is_url

_IDENTITY = ("-c", "user.name=orchestrate", "-c", "user.email=supervisor@orchestrate.invalid")
_NO_SURPRISES = ("-c", "safe.directory=*", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0")
_ENV_FILE = re.compile(r"\.env(\.(?!example$|sample$|template$).+)?")


@dataclass
class Copied:
    commit: str | None = None  # the source's HEAD
    left_out: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def copy_workspace(spec: Workspace, target: Path, graders: Sequence[Path]) -> Copied:
    """`target` is in a run's folder. Neither the runs folder nor `graders` is copied."""
    copied = Copied()
    if spec.source is None:
        target.mkdir(parents=True)
    elif is_url(spec.source):
        with tempfile.TemporaryDirectory(dir=target.parent) as clone:
            _git(
                target.parent, "clone", "--quiet", "--recurse-submodules", "--", spec.source, clone
            )
            _copy_folder(Path(clone), target, spec, graders, copied)
    else:
        _copy_folder(Path(spec.source).resolve(), target, spec, graders, copied)
    if spec.from_image:  # its files are still to come, and get no history that they did not have
        return copied
    if not shutil.which("git"):
        copied.warnings.append("git is not installed here, so the workspace got no first commit.")
    elif (target / ".git").is_dir() and (head := _git(target, "rev-list", "-n1", "--all")):
        copied.commit = _git(target, "rev-parse", "HEAD", check=False) or head
    else:
        _git(target, "init", "--quiet", "--template=", "--initial-branch=main")
        _git(target, "add", "--all", check=False)
        commit = ("commit", "--quiet", "--allow-empty", "--no-gpg-sign")
        _git(target, *_IDENTITY, *commit, "-m", "The workspace as it was given")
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
            shutil.copytree(grader, target / name, ignore=shutil.ignore_patterns(".env"))
        except shutil.Error as error:
            raise InputError(f"{name}.hidden cannot be copied: {error.args[0][0][2]}") from None


def _copy_folder(
    source: Path, target: Path, spec: Workspace, graders: Sequence[Path], copied: Copied
) -> None:
    # As in .gitignore, a pattern without a slash applies at any depth.
    excluded = split([p if "/" in p else f"**/{p}" for p in spec.exclude])
    hidden = {path.resolve() for path in graders}
    secret = {*hidden, *target.resolve().parents[:2]}

    def leave_out(folder: str, names: list[str]) -> set[str]:
        here = reduce(descend, Path(folder).relative_to(source).parts, excluded)
        skipped = {name for name in names if () in descend(here, name)}
        for path in (Path(folder, name) for name in names if name not in skipped):
            if path in secret or _is_private(path):
                skipped.add(path.name)
                copied.left_out.append(str(path.relative_to(source)))
            elif path.name == ".git" and not _is_self_contained(path):
                skipped.add(path.name)
        return skipped

    try:
        shutil.copytree(source, target, symlinks=True, ignore=leave_out)
    except shutil.Error as error:
        path, _, why = error.args[0][0]
        raise InputError(f"{path} cannot be copied ({why}). Add it to workspace.exclude.") from None
    target.chmod(target.stat().st_mode | stat.S_IRWXU)
    if (source / ".git").exists() and () not in descend(excluded, ".git") and shutil.which("git"):
        _settle_history(source, target, hidden, copied)


def _is_private(path: Path) -> bool:
    """Keys, this machine's virtualenvs, other runs' transcripts, and sockets and their like."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        is_run = os.path.exists(path / "journal.jsonl") and os.path.isdir(path / ".state")
        is_comparison = os.path.exists(path / COMPARISON) and os.path.isdir(path / "runs")
        return is_run or is_comparison or os.path.exists(path / "pyvenv.cfg")
    return bool(_ENV_FILE.fullmatch(path.name)) or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode))


def _is_self_contained(git: Path) -> bool:
    """A worktree's .git points at the user's repository, which the agent must never reach."""
    if git.is_symlink():
        return False
    if git.is_file():
        return bool(re.match(rb"gitdir: (\.\./)+\.git/modules/", git.read_bytes()))
    return not (git / "objects/info/alternates").exists()


def _settle_history(source: Path, target: Path, hidden: set[Path], copied: Copied) -> None:
    git = target / ".git"
    if git.is_file():
        git.unlink()
    if not git.exists():
        _git(target, "clone", "--quiet", "--bare", "--no-local", "--", str(source), ".git")
        _git(target, "config", "core.bare", "false")
        _git(target, "reset", "--quiet", check=False)
    config = git / "config"
    config.write_bytes(re.sub(rb"(https?://)[^/@\s]+@", rb"\1", config.read_bytes()))
    for path in copied.left_out:
        in_history = ("--literal-pathspecs", "rev-list", "-n1", "--all", "--", path)
        if source / path in hidden and _git(target, *in_history):
            remove(git)
            copied.warnings.append(
                f"The git history holds the hidden folder {path}, so the workspace starts without "
                "history. To keep the history, keep that folder outside the repository."
            )
            return
        if _ENV_FILE.fullmatch(Path(path).name) and _git(target, *in_history):
            copied.warnings.append(f"{path} is in the git history, where the agent can read it.")


def _git(folder: Path, *arguments: str, check: bool = True) -> str:
    # Inside a git hook, these would point at the user's repository.
    env = {k: v for k, v in os.environ.items() if not re.match(r"GIT_(DIR|WORK_TREE|INDEX)", k)}
    try:
        done = subprocess.run(
            ["git", *_NO_SURPRISES, *arguments],
            cwd=folder,
            env=env | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise InputError("This workspace needs git, which is not installed. Install it.") from None
    if done.returncode and check:
        raise InputError(f"git could not prepare the workspace: {done.stderr.strip()}")
    return "" if done.returncode else done.stdout.strip()
