"""A repository of our own, into which a run's files and history are copied.

Only objects and refs are taken from a snapshot's .git. Its config, hooks, alternates and
symlinks are never read by git, and no file is ever checked out.
"""

import os
import re
import shutil
import stat
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path

from orchestrator.export.files import Files, walk
from orchestrator.export.git.attributes import GitFileRules
from orchestrator.export.git.commands import Git, Tree, terminated
from orchestrator.export.select import SelectedWork
from orchestrator.export.warnings import warning_about
from orchestrator.snapshots.store import Entry
from orchestrator.support.git import GitFailed

_HISTORY = re.compile(
    rb"HEAD|packed-refs|shallow|refs/heads/.+|reftable/[^/]+"
    rb"|objects/([0-9a-f]{2}/[0-9a-f]+|pack/[\w-]+\.(pack|idx))"
)
_FORMAT = re.compile(rb'(?im)^\s*(objectformat = "?sha256"?|refstorage = "?reftable"?)$')
_ENV = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "orchestrate",
    "GIT_AUTHOR_EMAIL": "supervisor@orchestrate.invalid",
    "GIT_COMMITTER_NAME": "orchestrate",
    "GIT_COMMITTER_EMAIL": "supervisor@orchestrate.invalid",
}


class StagingRepo:
    """A temporary repository for building exports. It begins with the user's own history."""

    def __init__(self, work: SelectedWork, root: Path) -> None:
        self._work = work
        self._store = work.store
        self.root = root
        self._given = self._git_files(work.start)
        self.git = self._create("ours", self._given)
        self.rules = GitFileRules(self.git, self._store, self._given_text(b"info/exclude"))
        self.start_commit = self.git.commit_named("HEAD")
        self.start_tree = self.git.read_tree(self.start_commit)

    def borrow_objects(self, user_repo: Git) -> None:
        self._put("ours/.git/objects/info/alternates", bytes(user_repo.path_of("objects")) + b"\n")

    def take_history(self) -> str | None:
        """The agent's HEAD, with all that leads to it. None if it has none that is whole."""
        files = self._git_files(self._work.left)
        new = {p: x for p, x in files.items() if p[:8] != b"objects/" or p not in self._given}
        # Apart from ours, where an object under a false name would stand in for the real one.
        theirs = self._create("theirs", new)
        self._put("theirs/.git/objects/info/alternates", b"../../../ours/.git/objects\n")
        if head := theirs.commit_named("HEAD"):
            try:
                theirs.send(head, self.start_commit, self.git, self.root / "theirs.pack")
                self.git.run("rev-list", "--objects", "--quiet", *self.since_start(head))
            except GitFailed:
                return None
        return head

    def since_start(self, head: str) -> list[str]:
        return [head, f"^{self.start_commit}"] if self.start_commit else [head]

    def before(self, tracked: Collection[bytes]) -> Tree:
        """The workspace at the start, as `git add --all` would take it."""
        files = self._work.start_files
        return self._add(files, files.keys() - self.rules.ignored(files, files.keys() - tracked))

    def after(self, tracked: Collection[bytes]) -> tuple[Tree, list[str]]:
        """The work in the same way, and a warning of the changes that this leaves out."""
        files = self._work.files
        # What was ignored at the start and is untouched stays out, whatever became of the rules.
        untracked = (self._work.changed & files.keys()).difference(tracked)
        ignored = self.rules.ignored(files, untracked)
        warnings = warning_about(
            "Changed files that git ignores are left out. If the score needs them, use --folder",
            ignored,
        )
        return self._add(files, (files.keys() & tracked) | (untracked - ignored)), warnings

    def write_tree(self, tree: Tree) -> str:
        """Where a file and a folder clash, the later wins. Unsafe paths are dropped."""
        (self.root / "ours/.git/index").unlink(missing_ok=True)
        rows = terminated(about + b"\t" + path for path, about in tree.items())
        self.git.run("update-index", "-z", "--index-info", stdin=rows)
        return self.git.text("write-tree", "--missing-ok")

    def _add(self, files: Files, paths: Iterable[bytes]) -> Tree:
        chosen = {path: files[path] for path in sorted(paths)}
        sources = b"".join(os.fsencode(self._content(entry)) + b"\n" for entry in chosen.values())
        ids = self.git.run("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=sources)
        pairs = zip(chosen.items(), ids.split(), strict=True)
        return {path: _mode(entry) + b" " + name for (path, entry), name in pairs}

    def _content(self, entry: Entry) -> Path:
        if entry.is_file:
            return self._store.file(entry.ref)
        return self._put(f"links/{uuid.uuid4().hex}", entry.ref)

    def _git_files(self, tree: str) -> Files:
        git = self._store.listing(bytes.fromhex(tree)).get(b".git")
        found = walk(self._store, git.ref) if git and git.is_folder else ()
        return {path: entry for path, entry in found if entry.is_file}

    def _given_text(self, path: bytes) -> bytes:
        entry = self._given.get(path)
        return self._store.file(entry.ref).read_bytes() if entry else b""

    def _create(self, name: str, files: Files) -> Git:
        git = self.root / name / ".git"
        for folder in ("objects", "refs"):
            (git / folder).mkdir(parents=True)
        formats = _FORMAT.findall(self._given_text(b"config"))
        config = [b"[core]", b"repositoryformatversion = 1", b"[extensions]", *formats, b""]
        (git / "config").write_bytes(b"\n".join(config))
        (git / "HEAD").write_text("ref: refs/heads/main\n")
        for path, entry in files.items():
            if _HISTORY.fullmatch(path):
                target = git / os.fsdecode(path)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self._store.file(entry.ref), target)
        # With GIT_DIR, a broken HEAD cannot send git looking in the folders above.
        return Git(git.parent, _ENV | {"GIT_DIR": str(git)})

    def _put(self, path: str, data: bytes) -> Path:
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
        return target


def _mode(entry: Entry) -> bytes:
    if not entry.is_file:
        return b"120000"
    return b"100755" if entry.mode & stat.S_IXUSR else b"100644"
