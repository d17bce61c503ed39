"""The work as one patch against the workspace as the run was given it."""

from pathlib import Path

from orchestrator.export.git.commands import Git
from orchestrator.export.git.staging_repo import StagingRepo
from orchestrator.export.select import SelectedWork
from orchestrator.support.text import one_line


def write_patch(work: SelectedWork, target: Path, root: Path) -> list[str]:
    """Returns warnings."""
    staging = StagingRepo(work, root)
    before = staging.before(tracked=staging.start_tree)
    after, warnings = staging.after(tracked=before)
    # In a subfolder of a repository, `git apply` silently skips paths that lack the subfolder.
    prefix = Git(work.source).prefix() if work.source else ""
    prefixes = f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}"
    trees = staging.write_tree(before), staging.write_tree(after)
    if before == after:
        warnings.append("The patch is empty: no file that git tracks has changed.")
    with target.open("xb", buffering=0) as file:
        for line in (f"{work.label}.", *work.warnings, *warnings):
            file.write(f"# {one_line(line, 2000)}\n".encode())
        staging.git.run("diff-tree", "--patch", "--binary", *prefixes, *trees, stdout=file)
    return warnings
