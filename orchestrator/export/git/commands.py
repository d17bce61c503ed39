"""The git commands that export runs, in the user's repository or in our staging one."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from orchestrator.errors import InputError
from orchestrator.support.git import GitFailed, run_git

Tree = dict[bytes, bytes]  # path to "MODE ID", for every file, symlink and submodule

_SETTINGS = ("--no-replace-objects", "-c", "core.fsmonitor=false")
# The other GIT_ variables could point at another repository, as they do inside a hook.
_PASSED_ON = ("GIT_CONFIG", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES")


@dataclass(frozen=True)
class Git:
    """Runs git's plumbing commands in one repository."""

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)

    def run(
        self,
        *arguments: str,
        stdin: bytes | BinaryIO = b"",
        stdout: BinaryIO | None = None,
        ok_codes: tuple[int, ...] = (0,),
    ) -> bytes:
        """Raises GitFailed, or InputError if there is no git."""
        env = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k.startswith(_PASSED_ON)}
        command = [*_SETTINGS, *arguments]
        try:
            return run_git(self.folder, command, {**env, **self.env}, stdin, stdout, ok_codes)
        except FileNotFoundError:
            raise InputError(
                "A patch or a branch needs git. Install it, or use --folder."
            ) from None
        except GitFailed as error:
            raise GitFailed(f"git {arguments[0]} failed: {error}") from None

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def ask(self, *arguments: str) -> str | None:
        """The answer, or None if git has none."""
        try:
            return self.text(*arguments) or None
        except GitFailed:
            return None

    def commit_named(self, name: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def path_of(self, name: str) -> Path:
        """Where a part of .git is, which in a worktree may be elsewhere."""
        return Path(self.text("rev-parse", "--path-format=absolute", "--git-path", name))

    def prefix(self) -> str:
        """This folder's path in its repository: empty, or ending in a slash."""
        return self.ask("rev-parse", "--show-prefix") or ""

    def head_at(self, moment: int) -> str | None:
        """The commit that was checked out at this Unix time, if the reflog reaches back to it."""
        log = self.ask("log", "-g", "--no-show-signature", "--date=unix", "--format=%gd %H", "HEAD")
        moves = re.findall(r"(?m)@\{(\d+)\} (\w+)$", log or "")  # the latest first
        return next((commit for time, commit in moves if int(time) <= moment), None)

    def read_tree(self, commit: str | None) -> Tree:
        listed = self.run("ls-tree", "-rz", "--full-tree", commit) if commit else b""
        rows = (row.split(b"\t", 1) for row in listed.split(b"\0")[:-1])
        return {path: b" ".join(about.split()[::2]) for about, path in rows}

    def send(self, tip: str, known: str | None, to: "Git", pack: Path) -> None:
        """Copy the history from `known` to `tip`. The receiver hashes and checks every object."""
        wanted = f"{tip}\n^{known}\n" if known else f"{tip}\n"
        with pack.open("wb") as file:
            self.run("pack-objects", "--revs", "--stdout", "-q", stdin=wanted.encode(), stdout=file)
        with pack.open("rb") as file:
            to.run("index-pack", "--stdin", "--strict", stdin=file)


def terminated(items: Iterable[bytes]) -> bytes:
    return b"".join(item + b"\0" for item in items)
