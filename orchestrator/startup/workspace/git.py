"""The settings and environment with which git makes a run's copy of the user's files."""

import os
from collections.abc import Mapping
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.support.git import GitFailed, run_git

_SETTINGS = ("-c", "safe.directory=*", "-c", "gc.auto=0")
# The agent's git has none of the user's settings, so the copy is made without them too. A file
# that only the user ignores would otherwise be missing from the first commit.
_OWN_FILES = ("-c", "core.excludesFile=/dev/null", "-c", "core.attributesFile=/dev/null")
_OWN_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# Inside a git hook, these would point at the user's repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX")


class GitError(InputError):
    """A git command failed while the workspace was being copied."""


def git(folder: Path, *arguments: str, check: bool = True) -> str:
    """What the command prints. If it fails, this raises GitError or, without `check`, gives ""."""
    env = {k: v for k, v in os.environ.items() if k == "GIT_EXEC_PATH" or k[:4] != "GIT_"}
    try:
        return _run(folder, [*_OWN_FILES, *arguments], env | _OWN_CONFIG)
    except GitError:
        if check:
            raise
        return ""


def clone(url: str, target: Path) -> None:
    """Clone with the user's own settings, since the server may need their credentials."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(_OF_A_HOOK)}
    _run(target.parent, ["clone", "--quiet", "--recurse-submodules", "--", url, str(target)], env)


def _run(folder: Path, arguments: list[str], env: Mapping[str, str]) -> str:
    try:
        output = run_git(folder, [*_SETTINGS, *arguments], {**env, "GIT_TERMINAL_PROMPT": "0"})
    except FileNotFoundError:
        raise InputError("This workspace needs git, which is not installed. Install it.") from None
    except GitFailed as error:
        raise GitError(f"git could not prepare the workspace: {error}") from None
    return os.fsdecode(output).strip()
