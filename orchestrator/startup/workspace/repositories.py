"""Copies a git repository's history, and nothing else that its .git folder holds.

A checkout, a worktree and a submodule each become a repository with a .git folder of its own, so
that nothing in the copy points back at the user's.
"""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.startup.workspace.git import git
from orchestrator.startup.workspace.git_config import read_settings, write_safe_config
from orchestrator.support.files import remove

# Hooks, reflogs and FETCH_HEAD are missing from these lists because they can hold credentials.
# The list of stashes happens to be a reflog, but has no URLs.
_OF_ALL_WORKTREES = (
    *("objects", "refs", "packed-refs", "reftable", "shallow", "logs/refs/stash"),
    *("info/exclude", "info/attributes", "info/grafts", "lfs/objects", "annex/objects"),
)
_OF_ONE_WORKTREE = (
    *("HEAD", "index", "sharedindex.*", "info/sparse-checkout", "ORIG_HEAD", "MERGE_*"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "sequencer"),
)
_NEVER = shutil.ignore_patterns("*.lock", "alternates", "http-alternates")


@dataclass(frozen=True)
class Repository:
    """One of the user's repositories, and where its parts are."""

    folder: Path  # the checked-out files; for a bare repository, the repository itself
    git_dir: Path
    common_dir: Path  # differs from git_dir only for a linked worktree

    @property
    def is_bare(self) -> bool:
        return self.folder == self.git_dir

    @property
    def configs(self) -> list[Path]:
        return [self.common_dir / "config", self.git_dir / "config.worktree"]

    def belongs_in(self, source: Path) -> bool:
        """False for a folder inside `source` that only points at a repository from elsewhere."""
        if self.folder == source:
            return True
        if self.git_dir != self.common_dir:
            return False
        if self.git_dir.is_relative_to(source):
            return True
        # A submodule's repository names its folder in return.
        settings = dict(row for config in self.configs for row in read_settings(config))
        return (self.git_dir / settings.get("core.worktree", ".")).resolve() == self.folder


def is_git_dir(path: Path) -> bool:
    return all(os.path.exists(path / name) for name in ("HEAD", "objects", "refs"))


def find_repository(folder: Path) -> Repository | None:
    """The repository that a folder is, or is checked out from. None if that no longer exists."""
    git_dir = folder / ".git" if os.path.lexists(folder / ".git") else folder
    if git_dir.is_file():
        git_dir = folder / _text(git_dir).removeprefix("gitdir: ")
    common_dir = git_dir
    if os.path.isfile(git_dir / "commondir"):
        common_dir = git_dir / _text(git_dir / "commondir")
    if not is_git_dir(common_dir):
        return None
    return Repository(folder, git_dir.resolve(), common_dir.resolve())


def _text(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()


def copy_history(repository: Repository, folder: Path) -> None:
    """`folder` is the copy of the repository's folder."""
    target = folder if repository.is_bare else folder / ".git"
    target.mkdir(exist_ok=True)
    _copy_parts(repository.common_dir, target, _OF_ALL_WORKTREES)
    _copy_parts(repository.git_dir, target, _OF_ONE_WORKTREE)
    settings = [row for config in repository.configs for row in read_settings(config)]
    write_safe_config(target / "config", settings, repository.is_bare)
    _copy_borrowed_objects(repository.common_dir / "objects", target)
    if (target / "reftable").is_dir():
        _finish_reftable(repository, target)


def _copy_parts(source: Path, target: Path, patterns: Sequence[str]) -> None:
    for part in (found for pattern in patterns for found in source.glob(pattern)):
        # Some tools share parts between repositories by links. Any other link is not followed.
        if not part.exists() or part.resolve().name != part.name or part.suffix == ".lock":
            continue
        copy = target / part.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if part.is_dir():
            ignore = _NEVER if part.name == "objects" else shutil.ignore_patterns("*.lock")
            shutil.copytree(part, copy, symlinks=True, ignore=ignore)
        elif part.is_file():
            shutil.copy2(part, copy)


def _copy_borrowed_objects(objects: Path, target: Path) -> None:
    """A clone made with --shared or --reference keeps some of its history in another one."""
    if (objects / "info/alternates").is_file():
        borrowing = target / "objects/info/alternates"
        borrowing.write_bytes(os.fsencode(objects))
        git(target, "--git-dir=.", "repack", "-a", "-d", "--quiet")
        remove(borrowing)


def _finish_reftable(repository: Repository, target: Path) -> None:
    """In this format, HEAD and the reflogs are in the same files as the branches."""
    if repository.git_dir != repository.common_dir:
        source = (repository.git_dir, "--git-dir=.")
        if branch := git(*source, "symbolic-ref", "HEAD", check=False):
            git(target, "--git-dir=.", "symbolic-ref", "HEAD", branch)
        else:
            commit = git(*source, "rev-parse", "HEAD")
            git(target, "--git-dir=.", "update-ref", "--no-deref", "HEAD", commit)
    git(target, "--git-dir=.", "reflog", "expire", "--expire=all", "--all")
    git(target, "--git-dir=.", "pack-refs", "--all")
