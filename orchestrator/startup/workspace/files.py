"""Copies one of the user's folders without its keys, its git credentials and other secrets."""

import os
import re
import shutil
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal.folder import COMPARISON, SETUPS
from orchestrator.startup.workspace import git_config
from orchestrator.startup.workspace.git import git
from orchestrator.startup.workspace.repositories import (
    Repository,
    copy_history,
    find_repository,
    is_git_dir,
)
from orchestrator.support.files import remove
from orchestrator.support.patterns import descend, split_exclusions

_KEY_FILE = re.compile(
    r"\.env(\.(?!example$|sample$|template$).+)?|\.git-credentials|\.gitcookies|[._]netrc"
)
_FILES_WITH_URLS = (".gitmodules", ".lfsconfig")
_CREDENTIAL_SETTING = r"extra[hH]eader|password|" + git_config.SECRET_IN_URL
_WITHOUT_HISTORY = "Revoke it, or start without history: `workspace.exclude: .git`."


@dataclass
class Copied:
    """What the user should know of a copy. Paths are relative to its top."""

    commit: str | None = None  # the source's HEAD
    left_out: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)  # every symlink


def copy_folder(
    source: Path, target: Path, exclude: Sequence[str], hidden: Collection[Path]
) -> Copied:
    """`source` and `hidden` are resolved. `target` is in a run's folder, which is not copied."""
    excluded = split_exclusions(exclude)
    secret = {*hidden, *target.resolve().parents[:2]}
    copied = Copied()
    checkouts: list[Path] = []  # the outermost first

    def leave_out(folder: str, names: list[str]) -> set[str]:
        here = reduce(descend, Path(folder).relative_to(source).parts, excluded)
        skipped = {name for name in names if () in descend(here, name)}
        if "HEAD" in names and _is_bare_repository(Path(folder)):
            checkouts.append(Path(folder))
            return set(names)
        for path in (Path(folder, name) for name in names if name not in skipped):
            if path.name == ".git":
                skipped.add(path.name)
                checkouts.append(path.parent)
            elif path in secret or is_private(path):
                skipped.add(path.name)
                copied.left_out.append(str(path.relative_to(source)))
            elif path.is_symlink():
                copied.links.append(path.relative_to(source))
        return skipped

    try:
        shutil.copytree(source, target, symlinks=True, ignore=leave_out)
        target.chmod(target.stat().st_mode | stat.S_IRWXU)
        for repository in _repositories(checkouts, source):
            _add_history(repository, source, target, hidden, copied)
    except shutil.Error as error:
        path, _, why = error.args[0][0]
        raise InputError(f"{path} cannot be copied ({why}). Add it to workspace.exclude.") from None
    except PermissionError as error:
        raise InputError(
            f"{error.filename} cannot be copied ({error.strerror}). Add it to workspace.exclude."
        ) from None
    for pattern in (pattern for pattern in exclude if pattern.startswith(".git/")):
        for path in list(target.glob(pattern)):
            remove(path)
    return copied


def copy_grader(source: Path, target: Path) -> None:
    """Its git credentials stay behind too, since a scorer runs the agent's code."""
    checkouts: list[Path] = []

    def leave_out(folder: str, names: list[str]) -> set[str]:
        checkouts.extend([Path(folder)] if ".git" in names else [])
        return {".env", ".git", ".git-credentials"}

    shutil.copytree(source, target, ignore=leave_out)
    for repository in _repositories(checkouts, source):
        copy_history(repository, target / repository.folder.relative_to(source))


def _repositories(checkouts: Sequence[Path], source: Path) -> list[Repository]:
    """None without git, which alone can tell what their configuration holds."""
    found = filter(None, map(find_repository, checkouts)) if shutil.which("git") else ()
    return [repository for repository in found if repository.belongs_in(source)]


def is_private(path: Path) -> bool:
    """Keys, this machine's virtualenvs, other runs' transcripts, and sockets and their like."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        is_run = os.path.exists(path / "journal.jsonl") and os.path.isdir(path / ".state")
        is_comparison = os.path.exists(path / COMPARISON) and os.path.isdir(path / "runs")
        is_ours = is_run or is_comparison or path.name == SETUPS
        return is_ours or os.path.exists(path / "pyvenv.cfg")
    return bool(_KEY_FILE.fullmatch(path.name)) or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode))


def _is_bare_repository(folder: Path) -> bool:
    """One that a project tracks, as test data, is copied like its other files."""
    return is_git_dir(folder) and not (shutil.which("git") and _is_tracked(folder))


def _is_tracked(path: Path) -> bool:
    # With fsmonitor off, this command runs nothing that the repository's configuration names.
    listing = ("-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "--", path.name)
    return bool(git(path.parent, *listing, check=False))


def _add_history(
    repository: Repository, source: Path, target: Path, hidden: Collection[Path], copied: Copied
) -> None:
    subfolder = repository.folder.relative_to(source)
    folder = target / subfolder
    mode = folder.stat().st_mode
    folder.chmod(mode | stat.S_IRWXU)
    copy_history(repository, folder)
    if repository.is_bare:
        return
    _remove_named_files(repository, source, target, copied)
    for name in _FILES_WITH_URLS:
        git_config.remove_secrets_from_urls(folder / name)

    def in_history(path: Path, *options: str) -> bool:
        search = ("--literal-pathspecs", "log", "-n1", "--all", "--format=%H", *options)
        return bool(git(folder, *search, "--", str(path.relative_to(subfolder))))

    if not git(folder, "rev-list", "-n1", "--all"):
        # git refuses to add a folder that holds a repository with no commit.
        if subfolder.parts:
            remove(folder / ".git")
        return
    left_out = [path for path in map(Path, copied.left_out) if path.is_relative_to(subfolder)]
    # Also one that is excluded or not there at present, and so was not left out.
    for path in (p.relative_to(source) for p in sorted(hidden) if repository.folder in p.parents):
        if in_history(path):
            remove(folder / ".git")
            copied.warnings.append(
                f"The git history holds the hidden folder {path}, so "
                f"{subfolder if subfolder.parts else 'the workspace'} starts without history. "
                "To keep the history, keep that folder outside the repository."
            )
            return
    for path in left_out:
        if _KEY_FILE.fullmatch(path.name) and in_history(path):
            copied.warnings.append(f"{path} is in the git history, where the agent can read it.")
    for path in (subfolder / name for name in _FILES_WITH_URLS):
        if (target / path).exists() and in_history(path, f"-G{git_config.SECRET_IN_URL}"):
            copied.warnings.append(
                f"A password or token in {path} is in the git history, where the agent can read "
                f"it. {_WITHOUT_HISTORY}"
            )


def _remove_named_files(repository: Repository, source: Path, target: Path, copied: Copied) -> None:
    """Files among the user's own that the configuration includes, or takes credentials from."""
    for file in sorted(git_config.named_files(repository.configs, repository.folder)):
        if not file.is_relative_to(source) or ".git" in file.relative_to(source).parts:
            continue
        path = file.relative_to(source)
        if not (target / path).is_file():
            continue
        search = ("--literal-pathspecs", "grep", "-lE", _CREDENTIAL_SETTING, "--", path.name)
        if not _is_tracked(target / path):
            remove(target / path)
            copied.left_out.append(str(path))
        elif git((target / path).parent, *search, check=False):
            remove(target / path)
            copied.left_out.append(str(path))
            copied.warnings.append(
                f"A git credential in {path} is in the git history, where the agent can read it. "
                f"{_WITHOUT_HISTORY}"
            )
