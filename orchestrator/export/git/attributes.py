"""Which files git would ignore or convert, asked of a working tree that holds only the rules."""

import os
from collections.abc import Iterable
from pathlib import Path

from orchestrator.export.files import Files
from orchestrator.export.git.commands import Git, terminated
from orchestrator.snapshots.store import Store
from orchestrator.support.files import remove

_RULE_FILES = (".gitignore", ".gitattributes")
_CONVERSIONS = ("filter", "ident", "working-tree-encoding", "eol")
_NO_CONVERSION = (b"unspecified", b"unset", b"lf")


class GitFileRules:
    """Applies .gitignore and .gitattributes files to the paths of a snapshot.

    `git` is the staging repository, and `excluded` the text of a .git/info/exclude.
    """

    def __init__(self, git: Git, store: Store, excluded: bytes) -> None:
        self._git = git
        self._store = store
        self._excluded = b"__pycache__/\n" + excluded
        self._prefix = b""  # where the workspace lies in the working tree
        self._above: dict[Path, bytes] = {}  # the rule files of the folders above it

    def adopt(self, user_repo: Git, prefix: str, is_tracked: bool) -> None:
        """Add the rules of the user's repository, in which the workspace lies at `prefix`.

        A workspace that was a subfolder was copied without those of the folders above it.
        """
        own = self._prefix, self._above, self._excluded
        above = (folder / name for folder in Path(prefix).parents for name in _RULE_FILES)
        self._prefix = os.fsencode(prefix)
        self._above = {path: _read(user_repo.folder / path) for path in above}
        self._excluded += b"\n" + _read(user_repo.path_of("info/exclude"))
        if not is_tracked and self.ignored({}, [b"any file"]):  # nothing at all would be left
            self._prefix, self._above, self._excluded = own

    def ignored(self, files: Files, paths: Iterable[bytes]) -> set[bytes]:
        """Of `paths`, by the rule files among `files`."""
        return set(map(self._in_workspace, self._ask(files, paths, "check-ignore", "--no-index")))

    def converted(self, files: Files, paths: Iterable[bytes]) -> set[bytes]:
        """Likewise, those that git stores in another form than a checkout has, as LFS does."""
        words = self._ask(files, paths, "check-attr", *_CONVERSIONS)
        values = zip(words[::3], words[2::3], strict=True)
        return {self._in_workspace(path) for path, value in values if value not in _NO_CONVERSION}

    def _ask(self, files: Files, paths: Iterable[bytes], command: str, *more: str) -> list[bytes]:
        self._lay_out(files)
        # After ./ a leading colon has no special meaning.
        asked = terminated(b"./" + self._prefix + path for path in paths)
        said = self._git.run(command, "-z", "--stdin", *more, stdin=asked, ok_codes=(0, 1))
        return said.split(b"\0")[:-1]

    def _in_workspace(self, path: bytes) -> bytes:
        return path.removeprefix(b"./" + self._prefix)

    def _lay_out(self, files: Files) -> None:
        for child in self._git.folder.iterdir():
            if child.name != ".git":
                remove(child)
        rules = {Path(".git/info/exclude"): self._excluded, **self._above}
        for path, entry in files.items():
            if entry.is_file and os.fsdecode(os.path.basename(path)) in _RULE_FILES:
                rule_file = Path(os.fsdecode(self._prefix + path))
                rules[rule_file] = self._store.file(entry.ref).read_bytes()
        for rule_file, text in rules.items():
            (self._git.folder / rule_file).parent.mkdir(parents=True, exist_ok=True)
            (self._git.folder / rule_file).write_bytes(text)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
