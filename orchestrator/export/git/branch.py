"""The work as a new branch: what the run was given, the agent's commits, then the rest."""

import os
import re
from pathlib import Path

from orchestrator.export.git.commands import Tree
from orchestrator.export.git.staging_repo import StagingRepo
from orchestrator.export.git.user_repo import UserRepo, check_branch_name, find_user_repo
from orchestrator.export.select import SelectedWork
from orchestrator.export.warnings import warning_about
from orchestrator.support.git import GitFailed

_GIVEN = """The workspace as the run was given it

These changes were not committed when the run began, or were made by its setup."""
_PUT_BACK = """Put back the files that scoring guards

The score was measured without the agent's changes to these files."""
_SUBMODULE = b"160000"
_OWN_HEADERS = re.compile(rb"(?m)^(?:author|committer|encoding) .*\n")


def write_branch(
    work: SelectedWork, name: str, repo: Path | None, root: Path
) -> tuple[UserRepo, list[str]]:
    """Adds objects and one ref to the user's repository. Returns it, and warnings."""
    staging = StagingRepo(work, root)
    user_repo = find_user_repo(work, staging, repo)
    check_branch_name(user_repo.git, name)
    staging.borrow_objects(user_repo.git)
    staging.rules.adopt(user_repo.git, user_repo.prefix, user_repo.is_tracked)
    builder = _Builder(work, staging, user_repo)
    tip = builder.build()
    if tip != user_repo.base:
        try:
            staging.git.send(tip, user_repo.base, user_repo.git, root / "branch.pack")
        except GitFailed as error:
            raise GitFailed(f"No branch was made; --folder does without git. {error}") from None
    # The empty old value makes git refuse if the branch has appeared in the meantime.
    user_repo.git.run("update-ref", "-m", "orchestrate export", f"refs/heads/{name}", tip, "")
    return user_repo, builder.warnings


class _Builder:
    """Trees here have the workspace's paths, until `_placed` sets them in the repository."""

    def __init__(self, work: SelectedWork, staging: StagingRepo, user_repo: UserRepo) -> None:
        self._work = work
        self._staging = staging
        self._git = staging.git
        self._prefix = os.fsencode(user_repo.prefix)
        whole = self._git.read_tree(user_repo.base)
        inside = {path for path in whole if path.startswith(self._prefix)}
        self._base = {path.removeprefix(self._prefix): whole[path] for path in inside}
        # What the run never had cannot have been deleted by it.
        unseen = self._base.keys() - work.start_files.keys()
        had = {self._prefix + path for path in self._base.keys() - unseen}
        self._untouched = {path: about for path, about in whole.items() if path not in had}
        self._tip = user_repo.base
        self.warnings = warning_about(
            "The agent wrote its own version of files that were left out of its workspace",
            unseen & work.files.keys(),
        )
        if user_repo.guessed:
            self.warnings.append(
                "The commit that the run started from is not known, so the base is a guess: "
                f"{user_repo.base}, the last on your current branch at the time."
            )

    def build(self) -> str:
        head = self._staging.take_history()
        before = self._staging.before(tracked=self._base)
        # The first commit of a copy without history can hold files that the user's git ignores.
        private = (self._staging.start_tree.keys() & self._work.start_files.keys()) - before.keys()
        committed = self._git.read_tree(head).keys() - private
        after, warnings = self._staging.after(tracked=committed | before.keys())
        self.warnings += warnings
        before, after = self._as_stored(before, after)

        base = self._tip
        if self._commit(before, _GIVEN):
            old, new = self._git.read_tree(base), self._git.read_tree(self._tip)
            self.warnings += warning_about(
                "The run began with changes that were not committed, or that its setup made. "
                "If git will not switch to the branch over them, open it with `git worktree add`. "
                "They are the branch's first commit",
                {path for path, _ in old.items() ^ new.items()},
            )
        if head:
            reached = self._replay(head, before, private)
        else:
            reached = before
            self.warnings.append("The agent's git history is gone or damaged, so it is left out.")
        guarded = self._work.put_back
        honest = {p: x for p, x in reached.items() if p not in guarded}
        self._commit(honest | {p: after[p] for p in guarded & after.keys()}, _PUT_BACK)
        told = "\n\n".join([f"{self._work.label}.", *self._work.warnings, *self.warnings])
        self._commit(after, f"Uncommitted work, added by orchestrate export\n\n{told}")
        assert self._tip
        return self._tip

    def _as_stored(self, before: Tree, after: Tree) -> tuple[Tree, Tree]:
        """Leave alone what git does not store as plain files: submodules, LFS and the like."""
        changed = self._work.changed
        modules = tuple(p + b"/" for p, about in self._base.items() if about.startswith(_SUBMODULE))
        converted = self._staging.rules.converted(
            self._work.start_files, before.keys() | after.keys()
        )
        self.warnings += warning_about(
            "Changes inside submodules are left out. Use --patch or --folder for them",
            [path for path in changed if path.startswith(modules)],
        )
        self.warnings += warning_about(
            "These are committed as they are, without the conversion that .gitattributes asks for",
            [
                path
                for path in converted & after.keys()
                if path in changed or path not in self._base
            ],
        )
        stored = {path: self._base[path] for path in converted & before.keys() & self._base.keys()}
        before = before | stored
        after = after | {p: stored[p] for p in stored.keys() - changed}
        return _outside(modules, before), _outside(modules, after)

    def _replay(self, head: str, before: Tree, private: set[bytes]) -> Tree:
        """Set the agent's commits on the tip, and return the last one's files.

        A commit that needs no change keeps its id.
        """
        staging = self._staging
        anchor = self._tip
        files = before
        first = staging.start_tree
        given = {path: about for path, about in before.items() if first.get(path) != about}
        order = ("rev-list", "--reverse", "--topo-order", "--parents")
        copies: dict[str, str] = {}
        for line in self._git.text(*order, *staging.since_start(head)).splitlines():
            commit, *parents = line.split()
            files = {p: x for p, x in self._git.read_tree(commit).items() if p not in private}
            files |= {p: about for p, about in given.items() if files.get(p) == first.get(p)}
            # History that the agent rewrote, or began anew, also goes on top of the start.
            onto = dict.fromkeys([copies.get(parent, anchor) for parent in parents] or [anchor])
            lines = [f"tree {self._placed(files)}\n", *(f"parent {parent}\n" for parent in onto)]
            self._tip = copies[commit] = self._copy(commit, "".join(lines).encode())
        return files

    def _copy(self, commit: str, opening: bytes) -> str:
        raw = self._git.run("cat-file", "commit", commit)
        if raw.startswith(opening + b"author "):
            return commit
        headers, _, message = raw.partition(b"\n\n")
        kept = b"".join(_OWN_HEADERS.findall(headers + b"\n"))  # a signature would no longer hold
        text = opening + kept + b"\n" + message
        return self._git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=text)

    def _commit(self, files: Tree, message: str) -> bool:
        """Add a commit of ours, unless it would change nothing."""
        tree = self._placed(files)
        if self._tip and tree == self._git.text("rev-parse", f"{self._tip}^{{tree}}"):
            return False
        parents = ("-p", self._tip) if self._tip else ()
        text = f"{message}\n".encode(errors="replace")
        self._tip = self._git.text("commit-tree", "--no-gpg-sign", *parents, tree, stdin=text)
        return True

    def _placed(self, files: Tree) -> str:
        moved = {self._prefix + path: about for path, about in files.items()}
        return self._staging.write_tree(self._untouched | moved)


def _outside(folders: tuple[bytes, ...], tree: Tree) -> Tree:
    return {path: about for path, about in tree.items() if not path.startswith(folders)}
