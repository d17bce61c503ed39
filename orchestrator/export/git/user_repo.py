"""The user's repository, and the commit and folder at which a run began."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.export.git.commands import Git
from orchestrator.export.git.staging_repo import StagingRepo
from orchestrator.export.select import SelectedWork


@dataclass(frozen=True)
class UserRepo:
    """The repository that receives an exported branch, and the commit to build it on."""

    git: Git
    base: str | None  # the commit to build on; None in a repository that has none
    prefix: str  # the workspace's folder in the repository: empty, or ending in a slash
    guessed: bool  # neither the run nor the reflog says what the base was

    @property
    def is_tracked(self) -> bool:
        """Whether the base has the workspace's folder."""
        return bool(self.git.ask("rev-parse", "--verify", f"{self.base}:{self.prefix}"))


def find_user_repo(work: SelectedWork, staging: StagingRepo, repo: Path | None) -> UserRepo:
    """Raises InputError."""
    folder = repo or work.source
    if folder is None:
        raise InputError(
            "This run was not copied from a folder here. Name your repository or clone with "
            "--repo, or use --patch or --folder."
        )
    here = Git(folder)
    top = here.ask("rev-parse", "--show-toplevel") or here.ask("rev-parse", "--absolute-git-dir")
    if top is None:
        raise InputError(
            f"{folder} is not in a git repository of yours. Name one with --repo, or use --patch "
            "or --folder."
        )
    git = Git(Path(top))  # index-pack loses its way in a subfolder
    if recorded := work.state.copied and work.state.copied.commit:
        if not git.commit_named(recorded):
            raise InputError(
                f"{folder} lacks commit {recorded[:12]}, which the run started from. Fetch it, "
                "name another repository with --repo, or use --patch."
            )
        return UserRepo(git, recorded, "", guessed=False)
    if staging.start_commit and git.commit_named(staging.start_commit):
        return UserRepo(git, staging.start_commit, "", guessed=False)  # it began from another run

    # The copy came without history, so its first commit says when it was made.
    made = staging.git.ask("log", "-1", "--no-show-signature", "--format=%ct")
    copied_at = int(made or work.state.created.time.timestamp())
    source = Git(work.source or folder)
    if work.source and (head := source.head_at(copied_at)) and git.commit_named(head):
        user_repo = UserRepo(git, head, source.prefix(), guessed=False)
    else:
        base = git.ask("rev-list", "-1", "--first-parent", f"--min-age={copied_at}", "HEAD")
        base = base or git.commit_named("HEAD")
        user_repo = UserRepo(git, base, here.prefix(), guessed=base is not None)
    if user_repo.prefix and not (repo or user_repo.is_tracked):
        raise InputError(
            f"The repository around {folder} did not track that folder when the run began. Use "
            f"--patch or --folder; or, to add it on a branch all the same, --repo {folder}."
        )
    return user_repo


def check_branch_name(git: Git, name: str) -> None:
    ref = f"refs/heads/{name}"
    if git.ask("check-ref-format", "--branch", name) != name:
        raise InputError(f"{name!r} cannot name a branch. Try one like orchestrate/best.")
    taken = git.text("for-each-ref", "--format=%(refname)", "refs/heads").splitlines()
    for other in (*taken, git.ask("symbolic-ref", "HEAD")):
        if other and (f"{other}/".startswith(f"{ref}/") or ref.startswith(f"{other}/")):
            why = "export changes none" if other == ref else f"git cannot keep {name} beside it"
            raise InputError(
                f"{git.folder} already has a branch {other.removeprefix('refs/heads/')}, and "
                f"{why}. Choose another name."
            )
